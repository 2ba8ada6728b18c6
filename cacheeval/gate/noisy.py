"""One round of noisy figures: block on clear evidence, pass on enough of it, else ask for more."""

import dataclasses
import math
from collections.abc import Sequence
from functools import cache

from msgspec.structs import replace

from cacheeval.core.figures import TrialFigures
from cacheeval.core.metrics import RATES, direction
from cacheeval.core.thresholds import Thresholds
from cacheeval.core.verdict import Check, Judgement
from cacheeval.gate.accepted import Accepted, excuse_answer
from cacheeval.gate.conclude import conclude
from cacheeval.gate.evidence import Evidence, far
from cacheeval.gate.noise import Noise, student_reach
from cacheeval.gate.questions import Question, Setting, ask
from cacheeval.gate.scale import ROUNDING, as_change
from cacheeval.gate.sequential import ALPHA, DOUBT, POWER, Round

SUSPICION = 0.01
"""Shared by the unstated checks: a collapse this surprising holds up a pass, though it cannot block yet."""

_REQUESTS = "The requests themselves lose reuse in every pair."


def judge_noisy(
    trials: Sequence[TrialFigures],
    thresholds: Thresholds,
    setting: Setting,
    this_round: Round,
    seed: int,
    accepted: Sequence[Accepted],
) -> Judgement:
    questions = list(ask(trials, thresholds, setting))
    judge = _Judge(this_round, seed, questions)
    checks: list[Check] = []
    growths, hopeless = [], False
    for question in questions:
        obstacle = question.obstacle() if question.stated or question.over else None
        if not question.stated and (obstacle or not question.over):
            continue
        if obstacle:
            checks.append(obstacle)
            hopeless |= obstacle.outcome == "inconclusive"
        elif decided := judge.decide(question):
            error = judge.error_for_excuse(question, decided)
            check = excuse_answer(question, decided, accepted, error=error, beside=checks)
            checks.append(check)
            if check.outcome == "inconclusive" and check.note_kind == "hidden":
                hopeless = True
            elif check.outcome == "inconclusive":
                growths.append((question.over, judge.growth(question)))

    # One regression settles the run; a pass needs every check.
    to_block = [growth for over, growth in growths if over]
    if not growths or setting.traffic or (hopeless and (this_round.last or not to_block)):
        return conclude(checks)
    growth = min(to_block) if to_block else max(growth for _, growth in growths)
    pairs = len({trial.pair for trial in trials})
    return conclude(checks, math.ceil(pairs * (min(max(growth, 1.25), 20) - 1)))


class _Judge:
    def __init__(self, this_round: Round, seed: int, questions: Sequence[Question]) -> None:
        self._round = this_round
        self._unstated = sum(not (question.stated or math.isnan(question.worse)) for question in questions)
        self._lost = {q.scope.name: q for q in questions if q.metric == "lost_reuse" and q.bound is None}
        self._lost_warm: dict[str, Question] = {}
        self._noise_of = cache(lambda group: Noise(group, seed))
        self._evidences: dict[int, Evidence] = {}

    def _evidence(self, question: Question) -> Evidence:
        if id(question) not in self._evidences:
            self._evidences[id(question)] = Evidence(question, self._noise_of)
        return self._evidences[id(question)]

    def _alpha(self, question: Question) -> float:
        return self._round.level(ALPHA) / (1 if question.stated else self._unstated)

    def decide(self, question: Question) -> Check | None:
        """None for a type or model that shows nothing worth listing."""
        evidence = self._evidence(question)
        better, worse = question.unseen()
        if question.worse - better > question.allowed + ROUNDING:
            rise = question.unread_rise() - better
            if rise > ROUNDING and self._requests_collapsed(question):
                return self._measured(question.check("regress", _REQUESTS), evidence)
            grew = rise > ROUNDING + min(3.5 * evidence.unread_error, question.worse / 2)
            if grew and evidence.stands_out(self._alpha(question)):
                return self._measured(question.check("regress"), evidence)
        shrank = question.over and self._only_shrank(evidence, worse)
        if not question.stated:
            suspect = not shrank and self._suspect(evidence)
            return self._measured(question.noted("inconclusive", "noisy"), evidence) if suspect else None

        if shrank:
            check = question.noted("pass", "shrank")
        elif self._settled(evidence, worse):
            check = question.check("pass")
        elif self._hidden(question, better, worse):
            check = question.noted("inconclusive", "hidden")
        else:
            check = question.noted("inconclusive", "noisy")
        return self._measured(check, evidence)

    def _requests_collapsed(self, question: Question) -> bool:
        """Lost reuse owes nothing to the provider, so a few pairs prove it, and its effects with it."""
        lost = self._lost.get(question.scope.name)
        explained = question.metric in ("lost_reuse", "token_hit_rate", "cost_per_success_usd")
        if not explained or question.bound is not None or lost is None or not lost.over:
            return False
        # A prefix that conversations no longer share loses nothing in a cold trial.
        if (warm := self._lost_warm.get(lost.scope.name)) is None:
            warm = self._lost_warm[lost.scope.name] = dataclasses.replace(lost, state="warm")
        return any(q.over and self._evidence(q).own.collapsed(q.allowed) for q in (lost, warm))

    def _only_shrank(self, evidence: Evidence, unseen: float) -> bool:
        rise, error = evidence.question.unread_rise() + unseen, evidence.unread_error
        plausible = rise + self._reach(evidence) * error
        return rise <= ROUNDING + error and plausible <= evidence.question.allowed + ROUNDING

    def _suspect(self, evidence: Evidence) -> bool:
        question = evidence.question
        if question.metric == "lost_reuse":  # It owes nothing to the provider, so one pair is a warning.
            return evidence.noise.freedom < 1 or evidence.surprise <= SUSPICION
        return question.worse > far(question) and evidence.surprise <= SUSPICION / self._unstated

    def _reach(self, evidence: Evidence) -> float:
        return student_reach(self._round.level(DOUBT), evidence.noise.freedom)

    def _settled(self, evidence: Evidence, unseen: float) -> bool:
        """Within the threshold, and twice the threshold is rejected."""
        question = evidence.question
        if question.worse == -math.inf:
            return True
        plausible = evidence.worse_if_far + unseen + self._reach(evidence) * evidence.error_if_far
        return (
            question.worse + unseen <= question.allowed + ROUNDING and plausible <= far(question) + ROUNDING
        )

    def _hidden(self, question: Question, better: float, worse: float) -> bool:
        """Whether so much went unreported that more pairs of the same would not decide the question."""
        straddles = question.worse - better <= question.allowed < question.worse + worse
        return straddles and better + worse > (far(question) - question.allowed) / 2

    def _measured(self, check: Check, evidence: Evidence) -> Check:
        question, error, freedom = evidence.question, evidence.error, evidence.noise.freedom
        if question.bound is not None or check.old is None or math.isinf(error):
            return check
        margin = student_reach(0.025, freedom) * error
        if question.metric == "success_rate":
            # Pairs that all agree show no spread, yet allow any rate of disagreement that they could miss.
            margin = max(margin, 1 - 0.05 ** (1 / (freedom + 1)))
        low, high, smallest = (
            as_change(check.metric, check.limit, check.old, worse)
            for worse in (question.worse - margin, question.worse + margin, self._detectable(evidence))
        )
        interval = None
        # A pair or two can give ends that no rate could reach, or that say nothing.
        if low is not None and high is not None and max(abs(low), abs(high)) <= _widest(check):
            interval = (low, high) if direction(check.metric) > 0 else (high, low)
        return replace(check, interval=interval, detectable=None if smallest is None else abs(smallest))

    def _detectable(self, evidence: Evidence) -> float:
        question, freedom = evidence.question, evidence.noise.freedom
        alpha = self._alpha(question)
        provable = freedom >= 3 if question.metric == "lost_reuse" else freedom + 1 >= _fewest_pairs(alpha)
        if not provable:
            return math.inf
        error = min([evidence.error, *(shift.error for shift in evidence.steadier)])
        spare = student_reach(1 - POWER, freedom)
        # A success is lost whole, and it takes so many lost ones to stand out.
        least = min(1.0, -math.log2(alpha) / (freedom + 1)) if question.metric == "success_rate" else 0.0
        standing_out = (student_reach(alpha, freedom) + spare) * error
        return max(question.allowed + spare * evidence.error, standing_out, least)

    def error_for_excuse(self, question: Question, check: Check) -> float:
        if check.outcome == "pass" or check.note_kind == "hidden":
            return 0.0
        # An entry allows two standard errors, which one of many types and models would exceed by chance.
        evidence = self._evidence(question)
        many = 1 if question.stated else student_reach(self._alpha(question), evidence.noise.freedom) / 2
        widened = min(many * evidence.error, max(evidence.error, question.worse / 4))
        return max(widened, ROUNDING)

    def growth(self, question: Question) -> float:
        """How many times the pairs in hand would decide the question, if its figures hold."""
        evidence = self._evidence(question)
        if math.isinf(evidence.error):
            return 2.0
        pairs = evidence.noise.freedom + 1
        if not question.over:
            room = max(far(question) - evidence.worse_if_far, ROUNDING)
            return (self._reach(evidence) * evidence.error_if_far / room) ** 2
        alpha = self._alpha(question)
        needed = student_reach(alpha, max(2 * pairs, 10)) * evidence.error / question.worse
        return max(needed**2, _fewest_pairs(alpha) / pairs)


def _widest(check: Check) -> float:
    return 100 * (1 + abs(check.change or 0)) if check.limit.relative or check.metric not in RATES else 1.0


def _fewest_pairs(alpha: float) -> int:
    """Those it takes to block when every new trial is far worse than every old one."""
    return math.ceil(-math.log(alpha, 4))
