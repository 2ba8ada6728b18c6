"""What the noise in a run says about one question."""

import math
from collections.abc import Callable
from functools import cached_property

from msgspec.structs import replace

from cacheeval.core.metrics import TIMES, Metric
from cacheeval.core.thresholds import DEFAULT_LIMITS
from cacheeval.gate.groups import Group
from cacheeval.gate.noise import Noise, Ratio, Shift, student_tail
from cacheeval.gate.questions import Question
from cacheeval.gate.scale import allowance

_RATIOS: dict[Metric, Ratio] = {"token_hit_rate": "hit", "lost_reuse": "lost", "success_rate": "success"}


def far(question: Question) -> float:
    """The worsening that a pass rules out: twice the threshold, or the default one past a bound."""
    if question.bound is not None:
        return allowance(question.metric, DEFAULT_LIMITS[question.metric], question.bound)
    twice = replace(question.limit, change=2 * (question.limit.change or 0))
    return allowance(question.metric, twice, question.reference or 0)


class Evidence:
    def __init__(self, question: Question, noise_of: Callable[[Group], Noise]) -> None:
        self.question, self.noise, self._noise_of = question, noise_of(question.group), noise_of
        self._timer, self._level = question.about.timer or "ttft", question.about.percentile or 0.5

    @cached_property
    def _shifts(self) -> list[Shift]:
        metric = self.question.metric
        if metric in TIMES:
            mean, share = self.noise.time_shifts(self._timer, self._level, self.question.bound)
            return [share, mean]
        if metric in _RATIOS:
            return [self.noise.ratio(_RATIOS[metric])]
        if self.question.setting.traffic:
            return [self.noise.ratio("per_call")]
        whole = self._noise_of(self.question.scope.group("all"))
        return [whole.cost_in(self.question.state, self.question.group), self.noise.ratio("log_usd")]

    @property
    def own(self) -> Shift:
        """The metric's own shift; for a percentile, that of the share of times past it."""
        return self._shifts[0]

    @property
    def steadier(self) -> list[Shift]:
        """The geometric mean of costs or times, which a few huge trials or lucky successes do not sway."""
        return self._shifts[1:] if self.question.bound is None else []

    @cached_property
    def error(self) -> float:
        """The standard error of the question's `worse`."""
        errors = self.own.error, self.own.new_error
        if self.question.metric in TIMES:
            errors = self.noise.percentile_errors(self._timer, self._level)
        return errors[self.question.bound is not None] if self.noise.freedom else math.inf

    @cached_property
    def _sharper(self) -> Shift | None:
        """A slowdown moves the mean of log times as far as their median, and pairs often show it better."""
        median = self.question.about.percentile == 0.5 and self.noise.freedom
        return next((shift for shift in self.steadier if median and shift.error < self.error), None)

    @property
    def worse_if_far(self) -> float:
        """The figure that must rule out twice the threshold."""
        return self._sharper.worse if self._sharper else self.question.worse

    @property
    def error_if_far(self) -> float:
        """Its error. A few split pairs understate that: a fall of d varies by d(1 - d) a pair at least."""
        if self._sharper:
            return self._sharper.error
        if self.question.metric != "success_rate" or not self.error:
            return self.error
        fall = min(far(self.question), 0.5)
        return max(self.error, math.sqrt(fall * (1 - fall) / (self.noise.freedom + 1)))

    def _witnesses(self) -> list[Shift]:
        """A steadier figure speaks for the metric only when it is past the threshold itself."""
        return [self.own, *(shift for shift in self.steadier if shift.worse > self.question.allowed)]

    @property
    def surprise(self) -> float:
        if self.question.bound is not None:
            return student_tail(self.question.worse, self.error, self.noise.freedom)
        return min(shift.surprise for shift in self._witnesses())

    def stands_out(self, alpha: float) -> bool:
        if self.question.bound is not None:
            return max(self.surprise, 0.5**self.question.group.new.executions) <= alpha
        return any(shift.chance <= alpha for shift in self._witnesses())

    @cached_property
    def unread_error(self) -> float:
        """The standard error of the question's `unread_rise`."""
        if math.isinf(self.question.unread_rise()):
            return 0.0
        return self.noise.ratio("unread_per_call" if self.question.setting.traffic else "unread").error
