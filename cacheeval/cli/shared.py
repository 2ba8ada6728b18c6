"""Options that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class ModeName(StrEnum):
    simulate = "simulate"
    replay = "replay"
    live = "live"


SuiteName = Annotated[
    str | None,
    typer.Argument(metavar="[SUITE]", help="A folder, or a suite's name. Default: yours, else ci-repair."),
]
ModeOption = Annotated[
    ModeName,
    typer.Option(
        "--mode",
        case_sensitive=False,
        help="simulate is free; replay measures a provider's cache; live lets the model do the tasks.",
    ),
]
Upstream = Annotated[
    str | None, typer.Option(metavar="URL", help="The provider's origin, if not its usual one.")
]
Host = Annotated[
    str | None, typer.Option(metavar="NAME", help="What serves the upstream: llama.cpp, vllm or sglang.")
]
Tasks = Annotated[
    list[str] | None, typer.Option("--task", metavar="NAME", help="Only this task or glob. Repeatable.")
]
MaxCost = Annotated[float | None, typer.Option(metavar="USD", help="The spending cap. Default: 25.")]
Jobs = Annotated[
    int | None, typer.Option("--jobs", "-j", min=1, max=256, metavar="N", help="Trials at a time.")
]


def _usable(address: str | None) -> str | None:
    if address is not None:
        import logging
        import os

        from cacheeval.runner.cluster import check_cluster

        check_cluster(address)
        if not os.environ.get("CACHEEVAL_DEBUG"):  # Dask logs a traceback for each connection that it loses.
            logging.getLogger("distributed").setLevel(logging.CRITICAL)
    return address


Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", callback=_usable, help="A Dask scheduler to work on."),
]
Unconfined = Annotated[
    bool,
    typer.Option("--unconfined", help="Let live mode run the model's commands where there is no sandbox."),
]
ThresholdOptions = Annotated[
    list[str] | None,
    typer.Option("--threshold", metavar="METRIC=LIMIT", help="As in token_hit_rate=3pt. Repeatable."),
]
Prices = Annotated[Path | None, typer.Option(metavar="FILE", help="Your own prices, as YAML.")]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where reports go. Default: a new folder in reports/.")
]
Formats = Annotated[
    list[str] | None,
    typer.Option("--format", metavar="NAME", help="Also write this form: csv. Repeatable."),
]
ShowText = Annotated[
    bool, typer.Option("--show-text", help="Put the differing prompt text in reports and logs.")
]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show the breakdowns and the method too.")]
