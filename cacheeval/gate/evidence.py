"""What the noise in a run says about one question."""

import math
from functools import cached_property

from cacheeval.core.thresholds import Metric
from cacheeval.gate.noise import Noise, Ratio, Shift, Timer, student_tail
from cacheeval.gate.questions import Question
from cacheeval.gate.scale import TAILS, TIMES

_RATIOS: dict[Metric, Ratio] = {
    "token_hit_rate": "hit",
    "lost_reuse": "lost",
    "success_rate": "success",
    "cost_per_success_usd": "per_success",
}


class Evidence:
    def __init__(self, question: Question, noise: Noise) -> None:
        self.question, self.noise = question, noise
        self._timer: Timer = "ttft" if question.metric.startswith("ttft") else "task_time"
        self._level = 0.95 if question.metric in TAILS else 0.5

    @cached_property
    def _shifts(self) -> tuple[Shift, Shift | None]:
        metric = self.question.metric
        if metric in TIMES:
            mean, share = self.noise.time_shifts(self._timer, self._level, self.question.bound)
            return share, mean
        if metric != "cost_per_success_usd":
            return self.noise.ratio(_RATIOS[metric]), None
        if self.question.setting.traffic:
            return self.noise.ratio("per_call"), None
        return self.noise.ratio("per_success"), self.noise.ratio("per_trial")

    @property
    def own(self) -> Shift:
        """The metric's own shift; for a percentile, that of the share of times past it."""
        return self._shifts[0]

    @property
    def steadier(self) -> Shift | None:
        """A less noisy relative: cost per trial for cost per success, the geometric mean for a percentile."""
        return self._shifts[1] if self.question.bound is None else None

    @cached_property
    def error(self) -> float:
        """The standard error of the question's `worse`."""
        errors = self.own.error, self.own.new_error
        if self.question.metric in TIMES:
            errors = self.noise.percentile_errors(self._timer, self._level)
        return errors[self.question.bound is not None]

    def _witnesses(self) -> list[Shift]:
        """The steadier figure speaks for the metric only when it is past the threshold itself."""
        steadier = self.steadier
        return [self.own, steadier] if steadier and steadier.worse > self.question.allowed else [self.own]

    @property
    def surprise(self) -> float:
        if self.question.bound is not None:
            return student_tail(self.question.worse, self.error, self.noise.freedom)
        return min(shift.surprise for shift in self._witnesses())

    def stands_out(self, alpha: float) -> bool:
        if self.question.bound is not None:
            return max(self.surprise, 0.5**self.question.group.new.executions) <= alpha
        return any(shift.chance <= alpha for shift in self._witnesses())

    @property
    def unread_error(self) -> float:
        """The standard error of the question's `unread_rise`."""
        if math.isinf(self.question.unread_rise()):
            return 0.0
        return self.noise.ratio("unread_per_call" if self.question.setting.traffic else "unread").error
