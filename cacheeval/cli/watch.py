"""`cacheeval watch`."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from cacheeval.cli import shared


def watch(
    upstream: Annotated[str, Option(metavar="URL", help="The provider's origin.")],
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="Where to listen. 0 takes a free port.")
    ] = 8787,
    out: Annotated[Path, Option(metavar="DIR", help="Where calls are kept.")] = Path(".cacheeval/watch"),
    bind: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    agent_version: Annotated[
        str, Option(show_default=False, metavar="NAME", help="The version of calls that state none.")
    ] = "",
    version_header: Annotated[
        str, Option(metavar="NAME", help="The request header that states the agent's version.")
    ] = "x-agent-version",
    keep_exchanges: Annotated[
        bool, Option("--keep-exchanges", help="Keep whole requests and responses, prompts included.")
    ] = False,
    max_disk: Annotated[
        int, Option(min=1, metavar="MB", help="Past this, the oldest files are deleted.")
    ] = 1024,
    grace: Annotated[
        float, Option(min=0, metavar="SECONDS", help="How long streams get to finish after a signal.")
    ] = 600,
    host: shared.Host = None,
    prices: shared.Prices = None,
    suite: Annotated[
        str | None, Option("--suite", metavar="SUITE", help="Use this suite's prices and cache rules.")
    ] = None,
) -> None:
    """Relay production traffic unchanged, and show what its cache does."""
    from cacheeval.cache.rules import RuleBook
    from cacheeval.core.errors import InputError
    from cacheeval.gateway.upstream.credentials import KEY_HEADERS
    from cacheeval.suite.load import load_prices, load_suite, prices_over
    from cacheeval.suite.origin import checked_origin
    from cacheeval.traffic.watch.link import Settings
    from cacheeval.traffic.watch.proxy import Proxy, watch

    if math.isnan(grace):  # No comparison with it is true, so it passes for within range.
        raise InputError("--grace must be a number of seconds, not nan")
    if version_header.lower() in (*KEY_HEADERS, "cookie"):
        raise InputError(f"{version_header} holds a credential, and versions are stored and shown")
    stated = load_suite(suite, Path.cwd(), with_tasks=False) if suite else None
    rates = load_prices(prices) if prices else {}
    if stated is not None:
        rates = prices_over(rates, stated.prices)
        host = host or stated.provider.host
    rules = stated.cache_rules if stated else ()
    RuleBook(rules, host=host)  # A bad rule is refused here, before any traffic depends on it.
    settings = Settings(str(out.absolute()), max_disk * 10**6, keep_exchanges, host, rates, rules)
    watch(Proxy(checked_origin(upstream), bind, port, version_header, agent_version, grace), settings, _say)


def _say(message: str) -> None:
    with suppress(OSError):  # After a hang-up there is no terminal, and streams still have to finish.
        typer.echo(message, err=True)
