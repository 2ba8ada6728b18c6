"""A version's figures, kept in the repository, and the gate against them."""

import datetime
import math
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import cycle
from pathlib import Path

from msgspec import Struct
from msgspec.structs import astuple, replace

from cacheeval.core.differences import Traits
from cacheeval.core.figures import Metrics, Mode, Percentiles, TrialFigures
from cacheeval.core.findings import BreakSum, Part
from cacheeval.core.metrics import Metric
from cacheeval.core.report import States
from cacheeval.core.thresholds import DEFAULT_LIMITS, Thresholds
from cacheeval.core.usage import Rates
from cacheeval.core.verdict import Judgement
from cacheeval.gate.accepted import Accepted
from cacheeval.gate.conclude import conclude, given_successes
from cacheeval.gate.files import FORMAT, read_json, write_json
from cacheeval.gate.groups import by_state, evenly_weighted
from cacheeval.gate.matching import matched
from cacheeval.gate.questions import Setting
from cacheeval.gate.repeats import judge_simulated
from cacheeval.gate.sequential import ONLY_ROUND, Round
from cacheeval.gate.spread import measure_noise, suggest_thresholds
from cacheeval.gate.stored import StoredTask, rates_of, repriced, rounded_cost, store
from cacheeval.pricing import PriceBook
from cacheeval.suite.model import Version

_MOST_NEW_PER_OLD = 4
"""Past this, the noise that is left is nearly all the baseline's."""


class Baseline(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format: int = FORMAT
    suite: str
    mode: Mode
    version: str
    commit: str | None
    command: str
    date: datetime.date
    models: tuple[str, ...]
    rates: dict[str, Rates]
    """The prices behind the dollars in this file."""
    metrics: States
    noise: dict[Metric, float]
    suggested_thresholds: dict[Metric, str]
    prefix: tuple[Part, ...]
    traits: Traits = Traits()
    """The settings of its requests."""
    breaks: tuple[BreakSum, ...] | None = None
    """None in a baseline that does not say which its version had."""
    tasks: tuple[StoredTask, ...]

    def __post_init__(self) -> None:
        if twice := [name for name, n in Counter(task.name for task in self.tasks).items() if n > 1]:
            raise ValueError(f"`tasks` has {_listed('task', twice)} twice")
        for model, rates in self.rates.items():
            if not all(0 <= (usd or 0) < 1e12 for usd in astuple(rates)):
                raise ValueError(f"`rates` has a price of {model} that is out of range")


def baseline_path(folder: Path, suite: str, mode: Mode) -> Path:
    """`folder` is `baselines/`."""
    return folder / (f"{suite}.json" if mode == "simulate" else f"{suite}.{mode}.json")


def own_baseline_path(cwd: Path, suite: str, mode: Mode) -> Path:
    return baseline_path(cwd / "baselines", suite, mode)


def make_baseline(
    trials: Sequence[TrialFigures],
    *,
    suite: str,
    mode: Mode,
    version: Version,
    tasks: Mapping[str, str],
    prefix: Sequence[Part],
    prices: PriceBook,
    provider: str = "",
    traits: Traits | None = None,
    breaks: Sequence[BreakSum] | None = None,
    on: datetime.date | None = None,
) -> Baseline:
    """`trials` are one version's, and `tasks` gives each task's fingerprint."""
    trials = sorted(trials, key=lambda trial: (trial.task, trial.state, trial.pair))
    models = _models(trial.by_model for trial in trials)
    rates = rates_of((trial.by_model for trial in trials), prices, provider)
    noise = measure_noise(trials, timed=mode != "simulate")
    stored = {name: StoredTask(name, tasks[name]) for name in sorted(tasks)}
    for trial in trials:
        task = stored[trial.task]
        stored[trial.task] = replace(task, type=trial.task_type, trials=(*task.trials, store(trial)))
    return Baseline(
        suite=suite,
        mode=mode,
        version=_portable(version.name, version.root),
        commit=version.commit,
        command=_portable(version.start, version.root),
        date=on or datetime.date.today(),
        models=models,
        rates={model: known for model in models if (known := rates[model])},
        metrics=States(*map(_rounded, by_state(_as_judged(trials, mode)))),
        noise=noise,
        suggested_thresholds=suggest_thresholds(noise),
        prefix=tuple(prefix),
        traits=traits or Traits(),
        breaks=None if breaks is None else tuple(breaks),
        tasks=tuple(stored.values()),
    )


def write_baseline(baseline: Baseline, path: Path) -> None:
    write_json(baseline, path, depths={"tasks": 3, "metrics": 2, "traits": 3})


def read_baseline(path: Path) -> Baseline:
    return read_json(path, Baseline)


def incomparable(baseline: Baseline, mode: Mode, tasks: Mapping[str, str]) -> dict[str, str]:
    """Those of `tasks`, given with their fingerprints, on which the baseline says nothing, and why."""
    if mode != baseline.mode:
        return dict.fromkeys(tasks, f"the baseline was made in {baseline.mode} mode")
    known = {task.name: task.fingerprint for task in baseline.tasks}
    return {
        name: "the task has changed since the baseline" if name in known else "the baseline lacks the task"
        for name, fingerprint in tasks.items()
        if known.get(name) != fingerprint
    }


def baseline_trials(
    baseline: Baseline, prices: PriceBook, *, tasks: Collection[str] | None = None, provider: str = ""
) -> list[TrialFigures]:
    """Its trials of `tasks` as the old version's, at the run's prices and without times."""
    chosen = [task for task in baseline.tasks if tasks is None or task.name in tasks]
    stored = [(task.name, task.type, trial) for task in chosen for trial in task.trials]
    now = rates_of((trial.models for _, _, trial in stored), prices, provider)
    return [
        TrialFigures(
            "old",
            name,
            task_type,
            trial.state,
            number,
            trial.success,
            repriced(trial.models, baseline.rates, now),
            contaminated=trial.contaminated,
            finished=trial.finished,
        )
        for number, (name, task_type, trial) in enumerate(stored)
    ]


def baseline_metrics(
    baseline: Baseline, prices: PriceBook, *, tasks: Collection[str] | None = None, provider: str = ""
) -> States:
    """The report's old column. Times are known only for the baseline's tasks as a whole."""
    trials = baseline_trials(baseline, prices, tasks=tasks, provider=provider)
    whole = len(trials) == sum(len(task.trials) for task in baseline.tasks)
    stored = (baseline.metrics.all, baseline.metrics.cold, baseline.metrics.warm)
    return States(
        *(
            replace(now, ttft_ms=then.ttft_ms, task_time_s=then.task_time_s) if whole else now
            for now, then in zip(by_state(_as_judged(trials, baseline.mode)), stored, strict=True)
        )
    )


def judge_against_baseline(
    baseline: Baseline,
    trials: Sequence[TrialFigures],
    thresholds: Thresholds,
    prices: PriceBook,
    *,
    provider: str = "",
    drift: bool = False,
    this_round: Round = ONLY_ROUND,
    last: bool = False,
    seed: int = 0,
    accepted: Sequence[Accepted] = (),
) -> Judgement:
    """Judge the new version's `trials` on the tasks that both have; see `incomparable` first.

    With `drift`, an old version has been judged too: this lists only regressions, and leaves nothing open
    but what it asks to have played again. `this_round` is for the paid modes, and `last` for `simulate`.
    """
    new = [trial for trial in trials if trial.side == "new"]
    old = baseline_trials(baseline, prices, tasks={trial.task for trial in new}, provider=provider)
    simulated = baseline.mode == "simulate"
    both = _twinned(old, new, steady=_is_steady(baseline)) if simulated else matched([*old, *new])
    if not both:
        return conclude([]) if drift else Judgement("invalid", "The run and the baseline share no task.")
    if simulated:
        last = last or (not _is_steady(baseline) and len(new) >= len(old))
        judgement = judge_simulated(
            both,
            thresholds,
            last=last,
            accepted=accepted,
            against_baseline=True,
            hidden_known=baseline.breaks is not None,
        )
        if judgement.again or not drift:
            return judgement
    else:
        from cacheeval.gate.noisy import judge_noisy

        judgement = judge_noisy(both, thresholds, Setting("ceilings", "baseline"), this_round, seed, accepted)
        judgement = given_successes(judgement, both)
    if drift:
        checks = (check for check in judgement.checks if check.against == "baseline")
        return conclude([check for check in checks if check.outcome in ("regress", "accepted")])
    if judgement.more_pairs is None:
        return judgement
    if len(new) >= _MOST_NEW_PER_OLD * len(old):
        return conclude(judgement.checks, advice="a baseline of more trials, or running the old version,")
    return conclude(judgement.checks, math.ceil(judgement.more_pairs * max(len(new) / len(old), 1)))


def _as_judged(trials: Sequence[TrialFigures], mode: Mode) -> Sequence[TrialFigures]:
    return evenly_weighted(trials) if mode == "simulate" else trials


def _is_steady(baseline: Baseline) -> bool:
    """Whether its figures would move by far less than a threshold if it were made again."""
    return all(noise <= (DEFAULT_LIMITS[metric].change or 0) / 5 for metric, noise in baseline.noise.items())


def _twinned(old: Sequence[TrialFigures], new: Sequence[TrialFigures], *, steady: bool) -> list[TrialFigures]:
    """Each new trial beside one of the baseline's. Only a steady baseline's can each be used again."""
    twinned = []
    for stored, played in _strata(old, new).values():
        for twin, trial in zip(cycle(stored) if steady else stored, played, strict=False):
            twinned += [replace(twin, pair=trial.pair, task_weight=trial.task_weight), trial]
    return evenly_weighted(twinned)


def _strata(
    old: Sequence[TrialFigures], new: Sequence[TrialFigures]
) -> dict[tuple[str, str], tuple[list[TrialFigures], list[TrialFigures]]]:
    """Each version's trials, by task and state."""
    strata: dict[tuple[str, str], tuple[list[TrialFigures], list[TrialFigures]]] = {}
    for trial in sorted([*old, *new], key=lambda trial: trial.pair):
        strata.setdefault((trial.task, trial.state), ([], []))[trial.side == "new"].append(trial)
    return strata


def _rounded(metrics: Metrics) -> Metrics:
    def short(value: float | None) -> float | None:
        return value and float(f"{value:.6g}")

    def times(given: Percentiles) -> Percentiles:
        return Percentiles(short(given.p50), short(given.p95), given.n)

    return replace(
        metrics,
        **{
            name: short(value)
            for name in Metrics.__struct_fields__
            if isinstance(value := getattr(metrics, name), float)
        },
        ttft_ms=times(metrics.ttft_ms),
        task_time_s=times(metrics.task_time_s),
        first_output_s=times(metrics.first_output_s),
        cost_by_kind=metrics.cost_by_kind and rounded_cost(metrics.cost_by_kind),
    )


def _models(used: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(sorted({model for models in used for model in models if model}))


def _listed(noun: str, names: Sequence[str]) -> str:
    if len(names) <= 1:
        return f"the {noun} {names[0]}" if names else f"no {noun}"
    return f"the {noun}s {', '.join(names[:5])}" + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _portable(command: str, root: str) -> str:
    """With this machine's paths put as placeholders."""
    for path, placeholder in ((sys.executable, "{python}"), (root, "{root}"), (str(Path.home()), "~")):
        if Path(path).is_absolute() and Path(path).name:
            command = re.sub(rf"(?<![\w./}}-]){re.escape(path)}(?![\w.-])", placeholder, command)
    return command
