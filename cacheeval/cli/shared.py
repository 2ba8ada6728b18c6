"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

REPORTS = Path("reports")
MOST_JOBS = 256
HOSTS = "llama.cpp, vllm, sglang, or a vendor such as bedrock or groq"
_JOBS = "Trials at a time. Default: one more than the cores; in paid modes up to 4, or 1 on loopback."


def repeatable(name: str, metavar: str, about: str) -> Any:
    """For a list that is empty unless given. Its parameter takes no default."""
    return Option(
        name, metavar=metavar, help=f"{about} Repeatable.", default_factory=list, show_default=False
    )


def _usable(address: str | None) -> str | None:
    if address is not None:
        import logging
        import os

        from cacheeval.runner.cluster import check_cluster

        check_cluster(address)
        if not os.environ.get("CACHEEVAL_DEBUG"):  # Dask logs a traceback for each connection that it loses.
            logging.getLogger("distributed").setLevel(logging.CRITICAL)
    return address


SuiteName = Annotated[
    str | None,
    Argument(
        metavar="SUITE", help="A folder or a name. Default: ./suite.yaml, the one in suites/, or ci-repair."
    ),
]
Mode = Annotated[
    Literal["simulate", "replay", "live"],
    Option(
        case_sensitive=False,
        help="simulate is free; replay measures a provider's cache; live lets the model do the tasks.",
    ),
]
Upstream = Annotated[str | None, Option(metavar="URL", help="The provider's origin, if not its usual one.")]
Host = Annotated[str | None, Option(metavar="NAME", help=f"What serves the upstream: {HOSTS}.")]
Tasks = Annotated[list[str], repeatable("--task", "NAME", "Only this task or glob.")]
MaxCost = Annotated[
    float | None, Option(metavar="USD", help="The spending cap. Default: the suite's, else 25.")
]
Jobs = Annotated[int | None, Option("--jobs", "-j", min=1, max=MOST_JOBS, metavar="N", help=_JOBS)]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", callback=_usable, help="A Dask scheduler to work on.")
]
Unconfined = Annotated[
    bool, Option("--unconfined", help="Where there is no sandbox, run the agent with your own access.")
]
SoftCap = Annotated[
    bool, Option("--soft-cap", help="Send calls whose cost nothing bounds, though they can pass --max-cost.")
]
Thresholds = Annotated[
    list[str], repeatable("--threshold", "METRIC=LIMIT", "As in token_hit_rate=3pt or ttft_p95.max=2s.")
]
Prices = Annotated[Path | None, Option(metavar="FILE", help="Your own prices, as in suite.yaml.")]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="Where reports go. Default: a new folder in reports/.")
]
Formats = Annotated[list[str], repeatable("--format", "NAME", "Also write this form: csv or sarif.")]
SearchSeconds = Annotated[
    float | None,
    Option(metavar="N", help="How long to search for the line of a regression. Default: 300; 0 is off."),
]
ShowText = Annotated[bool, Option("--show-text", help="Put the differing prompt text in reports and logs.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Show the breakdowns and the method too.")]
