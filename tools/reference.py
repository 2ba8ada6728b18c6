"""Writes the parts of the docs that come from the code: `python tools/reference.py`.

Such a part stands between `<!-- generated: NAME -->` and `<!-- end -->`. The rest is edited in place.
"""

import re
import runpy
from collections import defaultdict
from pathlib import Path
from typing import get_args

import typer
import yaml
from msgspec.structs import asdict

from cacheeval.cache.accuracy import measured
from cacheeval.cache.rules import Rule
from cacheeval.cli.app import app
from cacheeval.core.metrics import METRICS
from cacheeval.core.thresholds import DEFAULT_LIMITS
from cacheeval.core.usage import FEES
from cacheeval.diagnose import CAUSES
from cacheeval.processes.environment import GATEWAY
from cacheeval.suite.model import Limits
from cacheeval.suite.versions import find_presets

ROOT = Path(__file__).resolve().parents[1]
_PART = re.compile(r"(?s)(<!-- generated: ([\w-]+) -->\n).*?(<!-- end -->)")
_LIMITS = {
    "trial_seconds": "The longest that a trial may take",
    "trial_calls": "The most model calls in a trial",
    "max_cost": "A paid run's cap in dollars",
    "max_tokens": "A further cap, for models with no price",
    "start_seconds": "How long a service has to get ready",
    "soft_cap": "As `--soft-cap`",
}


def table(heads, rows):
    return "\n".join([_row(heads), "|---" * len(heads) + "|", *map(_row, rows)])


def _row(cells):
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _listed(names):
    return ", ".join(f"`{name}`" for name in names)


def commands():
    """An option that several commands take in one sense is described once: under `run`, if that has it."""
    found = typer.main.get_command(app).commands
    homes = {}
    for name in ("run", *found):
        for parameter in found[name].params:
            homes.setdefault(_described(parameter), name)
    parts = []
    for name, command in found.items():
        by_home = defaultdict(list)
        for parameter in command.params:
            by_home[homes[_described(parameter)]].append(parameter)
        parts += [f"## {name}", " ".join(command.help.partition("\n\n")[0].split())]
        if own := by_home.pop(name, None):
            parts.append(table(("Option", "Meaning"), map(_described, own)))
        parts += [f"As for [{home}](#{home}): {_listed(map(_name, rest))}." for home, rest in by_home.items()]
    return "\n\n".join(parts)


def _name(parameter):
    return parameter.metavar if parameter.param_type_name == "argument" else parameter.opts[0]


def _described(parameter):
    names = ", ".join(f"`{name}`" for name in (*parameter.opts[1:], *parameter.secondary_opts))
    choices = get_args(parameter.type_descriptor.annotation) if parameter.metavar is None else ()
    value = parameter.metavar or "|".join(each for each in choices if isinstance(each, str))
    if parameter.param_type_name == "argument":
        return f"`{value}`", parameter.help
    written = f"`{f'{parameter.opts[0]} {value}'.strip()}`" + (f", {names}" if names else "")
    stated = parameter.show_default and not parameter.is_flag and parameter.default is not None
    return (
        written,
        parameter.help + " Required." * parameter.required + f" Default: {parameter.default}." * stated,
    )


def limits():
    rows = (
        (f"`limits.{key}`", f"{_LIMITS[key]}. Default: {_plain(default)}.")
        for key, default in asdict(Limits()).items()
    )
    return table(("Key", "Meaning"), rows)


def _plain(value):
    return str(value).lower() if isinstance(value, bool) else f"{value:,.0f}"


def presets():
    stated = {name: yaml.load(file.read_text(), yaml.BaseLoader) for name, file in find_presets().items()}
    rows = ((f"`{name}`", each["release"], each["model"]) for name, each in stated.items())
    return table(("Preset", "Release", "Model"), rows)


def thresholds():
    rows = (
        (
            f"`{metric}`",
            f"`{limit.change * 100:g}{'%' if limit.relative else 'pt'}`",
            "`min`" if METRICS[metric].higher_is_better else "`max`",
        )
        for metric, limit in DEFAULT_LIMITS.items()
    )
    return table(("Metric", "Default change", "Bound"), rows)


def fees():
    return f"Fees are per 1,000 uses, and default to the list price: {_listed(FEES)}."


def rule_keys():
    keys = _listed(key for key in Rule.__struct_fields__ if key not in ("match", "like"))
    return f"[`rules.py`](../../cacheeval/cache/rules.py) explains the other keys: {keys}."


def base_urls():
    return (
        f"These name the gateway: {_listed(name for name, text in GATEWAY.items() if '{gateway}' in text)}."
    )


def causes():
    rows = (
        (f"[`{name}`](../../cacheeval/diagnose/causes/{name}.md)", c.summary) for name, c in CAUSES.items()
    )
    return table(("Cause", "What happens"), rows)


def cache_accuracy():
    return runpy.run_path(str(ROOT / "benchmarks/cache_accuracy.py"))["table"](measured())


_MAKERS = (commands, limits, presets, thresholds, fees, rule_keys, base_urls, causes, cache_accuracy)
PARTS = {make.__name__.replace("_", "-"): make for make in _MAKERS}


def pages():
    """Each page with a generated part, and the text that it should have."""
    texts = {page: page.read_text(encoding="utf-8") for page in sorted((ROOT / "docs").rglob("*.md"))}
    return {
        page: _PART.sub(lambda part: f"{part[1]}\n{PARTS[part[2]]()}\n\n{part[3]}", text)
        for page, text in texts.items()
        if _PART.search(text)
    }


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")
