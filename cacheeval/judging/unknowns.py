"""A simulated judgement, less whatever rests on something that `simulate` cannot know."""

import dataclasses

from cacheeval.core.figures import TrialFigures
from cacheeval.core.verdict import Check, Judgement
from cacheeval.gate.ceilings import held_to_ceilings
from cacheeval.gate.doubts import Terms, in_doubt, overturned
from cacheeval.judging.results import Comparison


def given_doubts(judgement: Judgement, comparison: Comparison, *, against_baseline: bool) -> Judgement:
    results, standards = comparison.results, comparison.standards
    accepted, command = (standards.accepted, standards.accepted_settings), results.log.plan.command
    terms = Terms(standards.thresholds, *accepted, against_baseline, command)

    def figures(of: Comparison) -> list[TrialFigures]:
        return of.with_baseline if against_baseline else of.figures

    trials, prices = figures(comparison), standards.prices
    judgement = held_to_ceilings(
        judgement, trials, results.best_effort, terms, prices, provider=standards.provider
    )
    # The cases were chosen for the old version that ran, and a baseline beside it cannot follow them.
    if results.otherwise is None or (against_baseline and "old" in results.log.plan.versions):
        return judgement
    about, cases = results.otherwise
    others = (Comparison(dataclasses.replace(results, figures=case), standards) for case in cases)
    opposites = [overturned(trials, figures(other), terms) for other in others]

    def why(check: Check) -> str:
        return about.detail if any(opposite(check) for opposite in opposites) else ""

    return in_doubt(judgement, about, why, terms)
