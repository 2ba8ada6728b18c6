"""How closely the cache model predicted what a provider reported."""

from collections.abc import Sequence

from cacheeval.core.report import ModelAccuracy
from cacheeval.core.usage import Usage
from cacheeval.measure.trials import Prediction


def model_accuracy(predictions: Sequence[Prediction]) -> ModelAccuracy | None:
    if not predictions:
        return None
    right = sum(bool(each.predicted.read) == bool(each.measured.read) for each in predictions)
    return ModelAccuracy(
        calls=len(predictions),
        hit_or_miss_right=right / len(predictions),
        predicted_hit_rate=_hit_rate([each.predicted for each in predictions]),
        measured_hit_rate=_hit_rate([each.measured for each in predictions]),
    )


def _hit_rate(usages: Sequence[Usage]) -> float:
    return sum(usage.read or 0 for usage in usages) / max(1, sum(usage.total for usage in usages))
