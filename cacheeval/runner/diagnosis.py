"""A run's findings, traced to source, and what changed between the versions' prompts."""

from collections.abc import Sequence

from cacheeval.core.findings import Alternative, AssemblyDiff, Finding
from cacheeval.runner.evidence import Evidence, Sample
from cacheeval.runner.judge import Judge


def findings(evidence: Evidence, samples: Sequence[Sample]) -> tuple[Finding, ...]:
    return ()


def assembly_diff(judge: Judge) -> AssemblyDiff | None:
    return None


def what_ifs(evidence: Evidence, samples: Sequence[Sample]) -> tuple[Alternative, ...]:
    return ()
