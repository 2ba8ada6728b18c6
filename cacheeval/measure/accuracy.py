"""How closely the cache model predicted what a provider reported."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec import Struct

from cacheeval.core.report import ModelAccuracy
from cacheeval.core.usage import Usage

if TYPE_CHECKING:
    from cacheeval.measure.trials import Prediction


class AccuracyTally(Struct):
    calls: int = 0
    right: int = 0
    predicted_read: int = 0
    predicted_total: int = 0
    measured_read: int = 0
    measured_total: int = 0

    def add(self, predicted: Usage, measured: Usage) -> None:
        self.calls += 1
        self.right += bool(predicted.read) == bool(measured.read)
        self.predicted_read += predicted.read or 0
        self.predicted_total += predicted.total
        self.measured_read += measured.read or 0
        self.measured_total += measured.total

    def merge(self, other: "AccuracyTally") -> None:
        for name in self.__struct_fields__:
            setattr(self, name, getattr(self, name) + getattr(other, name))

    def accuracy(self) -> ModelAccuracy | None:
        if not self.calls:
            return None
        return ModelAccuracy(
            calls=self.calls,
            hit_or_miss_right=self.right / self.calls,
            predicted_hit_rate=self.predicted_read / max(1, self.predicted_total),
            measured_hit_rate=self.measured_read / max(1, self.measured_total),
        )


def model_accuracy(predictions: "Iterable[Prediction]") -> ModelAccuracy | None:
    tally = AccuracyTally()
    for each in predictions:
        tally.add(each.predicted, each.measured)
    return tally.accuracy()
