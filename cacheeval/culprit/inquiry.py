"""One search: the scenes that show a run's loss, each played on candidates until a revert is proved."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from cacheeval import diagnose
from cacheeval.core.culprit import Culprit, NoLine, Outcome
from cacheeval.core.errors import InputError, InvalidRunError
from cacheeval.core.figures import SIDES
from cacheeval.core.findings import Finding
from cacheeval.core.report import Report
from cacheeval.culprit.candidates import Candidates
from cacheeval.culprit.hunks import Change, Edit, Hunk
from cacheeval.culprit.player import Player, reading_of
from cacheeval.culprit.scenes import Bar, Limits, Reading, Sample, Scene, blocking_limits, scenes_of
from cacheeval.culprit.search import Answer, NoLineError, Oracle, Patience, lines_in, smallest_revert, steady
from cacheeval.judging.trials import MeasuredRun
from cacheeval.processes.folders import remove
from cacheeval.runner.plan import check_unchanged
from cacheeval.runner.workers import priming_tasks
from cacheeval.store.sources import Sources, key_of
from cacheeval.versions.changes import diff_of, is_published
from cacheeval.versions.secrets import versions_with_secrets

_FEWEST_PLAYS = 6
"""Of the new version, to tell how often the loss shows."""
_NOT_STARTED = Reading(Outcome(success=False), started=False)


class _Experiment:
    """A scene as an oracle, on top of what is reverted already. It remembers what it read."""

    def __init__(self, scene: Scene, play: Callable[[Scene, frozenset[Edit]], Reading], kept: list[Hunk]):
        self.scene, self._play, self._kept = scene, play, lines_in(kept)
        self.seen = defaultdict[Answer, dict[frozenset[Edit], Reading]](dict)

    def __call__(self, reverted: frozenset[Edit], bar: Bar | None = None) -> Answer:
        reading = self._play(self.scene, self._kept | reverted)
        self.seen[self.scene.bar.answer(reading)][self._kept | reverted] = reading
        return (bar or self.scene.bar).answer(reading)

    def as_good_as(self, reverted: frozenset[Edit]) -> Oracle[Edit]:
        best = self.seen["fine"][self._kept | reverted].outcome
        return partial(self, bar=self.scene.bar.as_good_as(best, self.scene.bad.outcome))


class Inquiry:
    def __init__(self, run: MeasuredRun, report: Report, seconds: float) -> None:
        self._run, self._report, self._began = run, report, time.monotonic()
        self._deadline, self._private = self._began + seconds, run.stored.private.resolve()
        self._candidates: Candidates | None = None
        self._player: Player | None = None
        self._found: list[Hunk] = []
        self._settled: list[tuple[_Experiment, list[Hunk]]] = []
        """Each scene that is fine now, with all that had been reverted by then."""
        self._refuted: set[str] = set()
        """The guessed lines with whose revert a loss still showed."""

    def search(self, on_start: Callable[[int], None]) -> None:
        """Raises NoLineError or TimeoutError where it stops short. What it proved until then stands."""
        run, private = self._run, self._private
        if not (limits := blocking_limits(self._report.checks)):
            raise NoLineError("not_simulated")
        if "old" not in run.plan.versions:
            raise NoLineError("no_diff")
        try:
            check_unchanged(run.plan)
        except InputError:
            raise NoLineError("edited_since") from None
        self._versions = versions_with_secrets(run.plan)
        old, new = (self._versions[side] for side in SIDES)
        published = is_published(new, private)
        if published != is_published(old, private):
            raise NoLineError("no_diff")
        self._change = change = Change(diff_of(old, new, published=published), published=published)
        for file in change.diff.files:
            self._seconds_left()
            change.read(file)
        if not (groups := change.groups()):
            raise NoLineError("no_diff")
        on_start(sum(map(len, groups)))
        self._player = Player(run, private / "searches" / run.plan.id, self._seconds_left)
        self._candidates = Candidates(
            change,
            (old, new),
            private / "candidates" / run.plan.id,
            published=published,
            key_env=run.suite.provider.key_env,
            seconds_left=self._seconds_left,
        )
        if not (scenes := list(self._scenes(limits))):
            raise NoLineError("not_simulated")
        for scene in scenes:
            self._settle(_Experiment(scene, self._play, self._found), groups)
        if not self._found:
            raise NoLineError("not_reproduced")

    def clear_up(self) -> None:
        remove(self._private / "searches" / self._run.plan.id)
        if self._candidates:
            self._candidates.clear_up(self._private)

    def result(self, why: NoLine | None, guesses: dict[str, str]) -> tuple[Sources, bytes]:
        """With the patch. A guess that the search has had the chance to bear out, and has not, is dropped."""
        trials, seconds = self._player.trials if self._player else 0, round(time.monotonic() - self._began, 1)
        if not self._found:
            cut_short = not trials or why in ("out_of_time", "interrupted")
            standing = {key: line for key, line in guesses.items() if cut_short and line not in self._refuted}
            return Sources(standing, Culprit(why=why, trials=trials, seconds=seconds)), b""
        first = self._settled[0][0].scene.task
        shown, reverted = [each for each in self._settled if each[0].scene.task == first][-1]
        after = shown.seen["fine"][lines_in(reverted)].outcome
        places = tuple(map(self._change.place, sorted(self._found, key=lambda hunk: hunk[0][:3])))
        culprit = Culprit(places, first, shown.scene.bad.outcome, after, why, trials, seconds)
        return Sources(dict(self._proved_lines()), culprit), self._change.patch(lines_in(self._found))

    def _seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def _scenes(self, limits: Limits) -> Iterator[Scene]:
        run, findings = self._run, self._report.findings
        samples = [
            Sample(
                trial.side, trial.task, state, primers[0].task if primers else None, reading_of(trial, read)
            )
            for trial, state, primers, read, _ in (*run.counted(), *run.counted("repeat"))
        ]
        if not run.simulated:
            tasks = dict.fromkeys(scene.task for scene in scenes_of(samples, limits, findings))
            samples = [sample for task in tasks for sample in self._simulated(task)]
        for scene in scenes_of(samples, limits, findings):
            yield scene
            # What a service fixes at its start shows only between instances, and what it keeps only in one.
            if scene.primer and self._versions["new"].serve:
                yield replace(scene, apart=True)

    def _simulated(self, task: str) -> Iterator[Sample]:
        """Candidates are simulated, so they cannot be held to a provider's figures."""
        assert self._player
        primer = next(
            (each.name for each in priming_tasks(self._run.tasks.values()) if each.name != task), task
        )
        for side in SIDES:
            readings = self._player.play(self._versions[side], task, primer, checked=True)
            yield from (Sample(side, task, state, primer, reading) for state, reading in readings.items())

    def _play(self, scene: Scene, reverted: frozenset[Edit]) -> Reading:
        assert self._player and self._candidates
        self._seconds_left()
        try:
            version, checked = self._candidates.build(reverted), scene.bar.failure_counts
            readings = self._player.play(
                version, scene.task, scene.primer, checked=checked, apart=scene.apart
            )
        except (InputError, InvalidRunError):
            return _NOT_STARTED
        reading = readings["warm" if scene.primer else "cold"]
        if scene.bar.answer(reading) == "worse":
            for finding in self._new_findings():
                hunks = self._change.hunks_at([line := finding.source or ""])
                if hunks and lines_in(hunks) <= reverted and scene.task in finding.tasks:
                    self._refuted.add(line)
        return reading

    def _settle(self, experiment: _Experiment, groups: Sequence[Sequence[Hunk]]) -> None:
        scene, nothing = experiment.scene, frozenset[Edit]()
        shown, plays = scene.shown, scene.plays
        if self._found:
            if steady(experiment, nothing, Patience.after(shown, plays).search) == "fine":
                self._settled.append((experiment, self._found))
                return
        else:
            # The control. Were the loss gone from a mere copy, reverting any line would seem to remove it.
            for _ in range(Patience.after(shown, plays).proof):
                answer, plays = experiment(nothing), plays + 1
                if answer == "broken" and scene.bad.started:
                    raise NoLineError("does_not_run")
                shown += answer != "fine"
                if shown > scene.shown and plays >= _FEWEST_PLAYS:
                    break
            if shown == scene.shown:
                return
        # A hunk that was cut down keeps its other lines in the search.
        done = lines_in(self._found)
        left = [
            [rest for hunk in group if (rest := tuple(e for e in hunk if e not in done))] for group in groups
        ]
        guessed = (finding.source or "" for finding in self._new_findings() if scene.task in finding.tasks)
        found = smallest_revert(
            [group for group in left if group],
            experiment,
            Patience.after(shown, plays),
            guesses=[hunk for hunk in self._change.hunks_at(guessed) if done.isdisjoint(hunk)],
            as_good_as=experiment.as_good_as,
            divisible=lambda hunk: not hunk[0].release,
        )
        self._found = [*self._found, *found]
        self._settled.append((experiment, self._found))

    def _new_findings(self) -> list[Finding]:
        return [finding for finding in self._report.findings if finding.version == "new"]

    def _proved_lines(self) -> Iterator[tuple[str, str]]:
        """A finding belongs to the hunk without whose revert it comes back."""
        removed = defaultdict[Hunk, set[tuple[str, str]]](set)
        for experiment, reverted in self._settled:
            after = experiment.seen["fine"][lines_in(reverted)]
            by_all = _breaks_only_in(experiment.scene.bad, after)
            for hunk in reverted:
                if before := experiment.seen["worse"].get(lines_in(reverted) - set(hunk)):
                    removed[hunk] |= _breaks_only_in(before, after)
            # Hunks that do not run without each other are one culprit, which goes by the first found.
            inseparable = [hunk for hunk in reverted if not removed[hunk]]
            if only := inseparable[:1] if len(reverted) > 1 else reverted:
                told = {cause for hunk in reverted if hunk != only[0] for cause, _ in removed[hunk]}
                removed[only[0]] |= {each for each in by_all if each[0] not in told}
        for finding in self._new_findings():
            same_cause = [hunk for hunk, own in removed.items() if finding.cause in dict(own)]
            same_place = [hunk for hunk in same_cause if (finding.cause, finding.where) in removed[hunk]]
            if same_place or len(same_cause) == 1:
                yield key_of(finding), self._change.place((same_place or same_cause)[0]).source


def _breaks_only_in(before: Reading, after: Reading) -> set[tuple[str, str]]:
    sightings = [
        diagnose.Sighting(side, "", found)
        for side, reading in zip(SIDES, (after, before), strict=True)
        for found in reading.breaks
    ]
    faults = diagnose.group_faults(sightings, diagnose.Terms(scripted=True))
    return {(finding.cause, finding.where) for finding, _ in faults if finding.version == "new"}
