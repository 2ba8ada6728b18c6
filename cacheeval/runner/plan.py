"""From options to a stored run, new or reopened. What can be refused is, before any trial."""

import hashlib
import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from cacheeval.answers.rubric import rubrics
from cacheeval.cache.rules import RuleBook
from cacheeval.core.errors import InputError
from cacheeval.core.figures import Mode, Side
from cacheeval.core.forecast import Traffic
from cacheeval.core.git import ask
from cacheeval.forecast.learn import with_learned
from cacheeval.gate.accepted import accepted_path, read_accepted
from cacheeval.gate.baseline import Baseline, incomparable, own_baseline_path, write_baseline
from cacheeval.gate.repeats import PAIRS_FOR_RARE_FAULTS
from cacheeval.judging.baselines import BASELINE, find_baseline, is_about, rerunnable
from cacheeval.judging.trials import MeasuredRun
from cacheeval.runner.options import MOST_PAIRS, Options
from cacheeval.runner.selection import select_tasks
from cacheeval.sandbox.confinement import confinement_works, why_unconfined
from cacheeval.sandbox.policy import allow_model, allow_replay
from cacheeval.store.private import private_folder
from cacheeval.store.runs import PRIVATE, Plan, StoredRun
from cacheeval.suite.digest import suite_digest
from cacheeval.suite.load import load_prices, load_suite, prices_over, resolve_version
from cacheeval.suite.model import Suite, Version
from cacheeval.suite.origin import checked_origin
from cacheeval.versions.secrets import concealed_plan, prepared_with_secrets, versions_with_secrets

_PAID_PAIRS: dict[Mode, tuple[int, int]] = {"replay": (24, 96), "live": (36, 288)}
_MIN_PAIRS = "CACHEEVAL_MIN_PAIRS"
_REPEATS_PER_PAIR = 5
"""How often `simulate` may play again, for each pair that a rare fault takes to show."""


def new_plan(
    options: Options,
    cwd: Path,
    say: Callable[[str], None],
    *,
    for_baseline: bool = False,
    loaded: Suite | None = None,
) -> tuple[Plan, Baseline | None]:
    """`loaded` is the suite that the options name, where it has been read already."""
    suite, mode = options.applied_to(loaded or load_suite(options.suite, cwd)), options.mode
    confined = confinement_works()
    if mode == "live":
        allow_model(suite, "live mode")
    RuleBook(suite.cache_rules, host=suite.provider.host)
    suite = suite if for_baseline else _with_traffic(suite, suite.traffic)
    read_accepted(accepted_path(own_baseline_path(cwd, suite.name, mode)))

    def prepared(version: Version) -> Version:
        if version.setup or version.ref:
            say(f"Preparing {version.name}")
        return prepared_with_secrets(version, private_folder(cwd / PRIVATE), suite.provider.key_env)

    versions, baseline = _versions(options, suite, cwd, prepared, for_baseline)
    stand_in = None if "old" in versions else baseline
    selection = select_tasks(suite, options.tasks, mode, versions, stand_in)
    suite = suite.with_only(selection.tasks)
    if mode == "live":
        _require_judge(suite)
    allow_replay(suite, versions.values())
    digests = suite_digest(suite) if baseline or for_baseline else {}
    unknown = incomparable(stand_in, mode, digests) if stand_in else {}
    if unknown and unknown.keys() == digests.keys():
        task, why = next(iter(unknown.items()))
        raise InputError(
            f"no task can be compared ({task}: {why}). Make it again with `cacheeval baseline`, or give --old"
        )
    suite = suite.with_only([task for task in suite.tasks if task.name not in unknown])

    first, most = pair_counts(options, len(suite.tasks), for_baseline)
    now = datetime.now(UTC)
    plan = Plan(
        id="",
        created=now,
        price_date=now.date(),
        mode=mode,
        suite=suite,
        versions={side: prepared(version) for side, version in versions.items()},
        first_pairs=first,
        max_pairs=most,
        seed=options.seed,
        confined=confined,
        command=options.as_command(),
        left_out=selection.scenarios_left_out,
        tasks_left_out=selection.tasks_left_out | unknown,
        lost_scenarios=selection.lost_scenarios,
        task_digests=digests,
        trees={side: _tree(version) for side, version in versions.items()},
        for_baseline=for_baseline,
        threshold_options=options.thresholds,
        price_options=load_prices(options.prices) if options.prices else {},
    )
    plan = concealed_plan(plan)
    versions_with_secrets(plan)
    return plan, baseline


def _require_judge(suite: Suite) -> None:
    judged = next((task for task in suite.tasks if any(rubrics(task.assertions))), None)
    if judged and suite.judge is None:
        raise InputError(
            f"task {judged.name} has a `rubric`, and the suite names no model to decide it. "
            "Add one to suite.yaml, as in `judge: claude-haiku-4-5`",
            suite.folder,
        )


def _with_traffic(suite: Suite, traffic: Traffic | None) -> Suite:
    """Logs are read once. What they taught stays with the run, which is then judged the same without them."""
    known = suite.traffic
    if traffic and known and known.learned and known.logs == traffic.logs:
        traffic = replace(traffic, learned=known.learned)
    elif traffic:
        rules = RuleBook(suite.cache_rules, host=suite.provider.host)
        traffic = with_learned(traffic, rules, suite.tasks_per_month)
    return replace(suite, traffic=traffic)


def store_plan(plan: Plan, baseline: Baseline | None, cwd: Path) -> StoredRun:
    """Its id sorts after every earlier run's."""
    now = datetime.now(UTC)
    name = f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03d}{secrets.token_hex(1)}"
    run = StoredRun.create(cwd, replace(plan, id=name))
    if baseline is not None:
        write_baseline(baseline, run.baseline_file)
    return run


def _versions(
    options: Options, suite: Suite, cwd: Path, prepared: Callable[[Version], Version], for_baseline: bool
) -> tuple[dict[Side, Version], Baseline | None]:
    """The versions to run, and the baseline that stands in for the old one or guards against drift."""
    old_spec = options.old or suite.old
    new_spec = options.new or suite.new or (old_spec if for_baseline else None)
    if new_spec is None:
        names = f" The suite has {', '.join(suite.versions)}." if suite.versions else ""
        option = "--version" if for_baseline else "--new"
        raise InputError(
            f"say which agent to run, with {option} or `new` in suite.yaml.{names}", suite.folder
        )
    new = resolve_version(new_spec, suite, cwd)
    if for_baseline:
        return {"new": new}, None

    baseline = find_baseline(cwd, suite, options.mode)
    if old_spec is not None and (old_spec != BASELINE or BASELINE in suite.versions):
        old = resolve_version(old_spec, suite, cwd, like=new)
        # A borrowed suite's own old version is another agent, and a baseline of this one says more.
        its_own = baseline and is_about(baseline, new) and not is_about(baseline, old)
        if options.old or new_spec in suite.versions or not its_own:
            return {"old": old, "new": new}, baseline if baseline and is_about(baseline, old, new) else None
    if options.mode != "simulate" and (named := baseline or find_baseline(cwd, suite, "simulate")):
        with suppress(InputError):  # Its commit is out of reach here, so its stored figures must do.
            if old_code := rerunnable(named, suite, new):
                return {"old": prepared(old_code), "new": new}, None
    if baseline is None:
        raise InputError(
            f"there is no old version, and no {options.mode} baseline of {suite.name} to stand in for one. "
            f"Give --old (git:main, say), or run `cacheeval baseline --mode {options.mode}`"
        )
    return {"new": new}, baseline


def pair_counts(options: Options, tasks: int, for_baseline: bool) -> tuple[int, int]:
    """The pairs of the first round, and the most in all. A baseline takes repeats, to show its spread."""
    least = tasks * (2 if for_baseline else 1)
    if options.mode == "simulate":
        fewest = _fewest_pairs()
        first = options.pairs or max(least, fewest)
        most = first + max(_REPEATS_PER_PAIR * fewest, 2 * tasks)
    else:
        usual, most = _PAID_PAIRS[options.mode]
        first = options.pairs or max(least, most // 2 if for_baseline else usual)
    first = min(first, options.max_pairs or first)
    return first, first if for_baseline else options.max_pairs or max(most, first)


def _fewest_pairs() -> int:
    stated = os.environ.get(_MIN_PAIRS, "").strip() or str(PAIRS_FOR_RARE_FAULTS)
    if not (stated.isdecimal() and 1 <= int(stated[:9]) <= MOST_PAIRS):
        raise InputError(f"{_MIN_PAIRS} must be a number from 1 to {MOST_PAIRS:,}, not {stated!r}")
    return int(stated)


def _tree(version: Version) -> str:
    """Tracked files only: a run leaves reports and bytecode behind."""
    if version.ref or not version.root or not Path(version.root).is_dir():
        return ""
    root = Path(version.root)
    state = (ask(root, "rev-parse", "HEAD:./"), ask(root, "diff", "HEAD", "--", "."))
    return hashlib.sha256(repr(state).encode()).hexdigest()


def check_unchanged(plan: Plan) -> None:
    """Refuse to go on with other code, or without the sandbox."""
    for side, version in plan.versions.items():
        if plan.trees.get(side) and _tree(version) != plan.trees[side]:
            raise InputError(f"the code of {version.name} has changed since this run began; start a new run")
    if plan.confined and not confinement_works():
        raise InputError(f"this run began in a sandbox, and {why_unconfined()}")


def _checked(run: StoredRun) -> StoredRun:
    """Not every run has a baseline or a ledger, so one that is lost could pass for one that never was."""
    plan = run.plan = concealed_plan(run.plan)
    needs_baseline = not plan.for_baseline and (plan.task_digests or "old" not in plan.versions)
    if needs_baseline and not run.baseline_file.exists():
        raise InputError("run.json plans a comparison with this file, which is missing", run.baseline_file)
    if plan.mode != "simulate" and not run.was_charged():  # A cluster charges nothing for a free model.
        measured = MeasuredRun(run)
        for trial in (*measured.log.having("priming")[:1], *measured.log.having("measured")[:1]):
            tallies = measured.measured(trial).by_model.values()
            if any(tally.cost.usd or tally.calls_unpriced for tally in tallies):
                raise InputError("the run's charges are lost, so what was spent is unknown", run.ledger_file)
    return run


def reopen_run(name: str | None, options: Options, cwd: Path) -> StoredRun:
    run = StoredRun.find(cwd, name)
    run.drop_unsaved()
    plan = _checked(run).plan
    check_unchanged(plan)
    if plan.mode != "simulate" and plan.suite.provider.upstream:
        checked_origin(plan.suite.provider.upstream)
    if plan.mode != "simulate":  # No more is spent on a run that could not be judged.
        for trial in run.trials():
            run.check_recording(trial)
    most = max(plan.first_pairs, options.max_pairs or plan.max_pairs)
    run.replan(replace(plan, suite=options.applied_to(plan.suite), max_pairs=most))
    return run


def under_todays_suite(
    name: str | None, options: Options, cwd: Path, suite_name: str | None
) -> tuple[StoredRun, Suite]:
    """The run, with today's thresholds, prices, rules and traffic, or its own if its suite has gone."""
    run = _checked(StoredRun.find(cwd, name, suite=suite_name))
    suite = run.plan.suite
    if run.plan.for_baseline:
        raise InputError("this run made a baseline, so there is nothing to judge; name another", run.folder)
    if (Path(suite.folder) / "suite.yaml").exists():
        now = load_suite(suite.folder, cwd, with_tasks=False)
        suite = replace(suite, thresholds=now.thresholds, prices=now.prices, cache_rules=now.cache_rules)
        suite = _with_traffic(replace(suite, tasks_per_month=now.tasks_per_month), now.traffic)
        # The run's own options still hold, unless these replace them.
        suite = Options(thresholds=run.plan.threshold_options).applied_to(suite)
        suite = replace(suite, prices=prices_over(run.plan.price_options, suite.prices))
    return run, options.applied_to(suite)
