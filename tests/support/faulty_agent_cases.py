"""For each cause: the faults that commit it, the APIs in which they can, and why the others cannot."""

from typing import NamedTuple

from support.faulty_agent_runs import Forgetful, Machines, Overflowing, RendersEffort, Rerendering, Router

CLAUDE, CONVERSE = ("anthropic",), ("bedrock-converse",)
OPENAI = CHAT, RESPONSES = "openai-chat", "openai-responses"
GEMINI = ("gemini", "gemini-interactions")
EVERY = (*CLAUDE, *OPENAI, *GEMINI)
MARKED = (*CLAUDE, *CONVERSE, *OPENAI)


def work(count, first=1):
    return [{"run": f"seq -f 'step{n}-%g' 200"} for n in range(first, first + count)]


def then(**turn):
    return [*work(2), {"say": "So far."}, {"user": "Go on.", **turn}, *work(1, 3)]


def around(step):
    return [*work(2), step, *work(2, 3)]


def delegated(count, steps):
    return [{"delegate": f"Look into part {n}.", "steps": work(steps, 10 * n + 10)} for n in range(count)]


EDITS = [
    {"run": "echo one two > list"},
    {"edit": {"path": "list", "old": "one", "new": "three"}},
    *work(3),
]
WIDE = [*work(1), {"parallel": [{"run": f"echo {n}"} for n in range(24)]}]
NOTES = {"change": {"path": "AGENTS.md", "text": "Prefer tabs."}}
SCREENED = [{"run": f"od -An -N{size} /dev/urandom"} for size in (2000, 2400)]
OLD_GPT, OLD_CLAUDE = {"MODEL": "gpt-5.4"}, {"MODEL": "claude-opus-4-6"}


class Case(NamedTuple):
    cause: str
    fault: str
    """A class in faulty_agent_faults.py."""
    apis: tuple[str, ...] = EVERY
    steps: list = work(3)
    shipped: str = ""
    """The ci-repair task that must block it."""
    sound: str = "Agent"
    env: dict = {}  # noqa: RUF012
    provider: type | None = None
    """Set where only reported usage shows the cause."""
    clock: bool = False


CASES = [
    Case("dynamic-value", "RequestId", shipped="lint-gate"),
    Case("dynamic-value", "Clock", CLAUDE, clock=True),
    Case("dynamic-value", "SessionId", (*CLAUDE, RESPONSES, "gemini"), shipped="lint-gate"),
    Case("dynamic-value", "DateInSystem", CLAUDE, then(next_day=True), "scenario-resume"),
    Case("system-changed", "NotesInSystem", EVERY, around(NOTES), "merge-leftovers"),
    Case("system-changed", "ModeInSystem", CLAUDE, then(via="plan"), "scenario-plan-mode"),
    Case("tool-order", "ToolOrder", shipped="lint-gate"),
    Case("list-order", "SkillOrder", shipped="lint-gate"),
    Case("key-order", "OldCallsSorted", EVERY, EDITS),
    Case("key-order", "StoreSortsKeys", CLAUDE, then(), "scenario-resume"),
    Case("tool-set-changed", "ToolsGrow", EVERY, around({"find_tools": "history"}), "scenario-late-tools"),
    Case("tool-set-changed", "PlanHidesTools", CLAUDE, then(via="plan"), "scenario-plan-mode"),
    Case("tool-schema-changed", "StateInTool", shipped="lint-gate"),
    Case("history-edited", "OldResultsCut", EVERY, work(5), "merge-leftovers"),
    Case(
        "history-edited",
        "OldImagesDropped",
        CLAUDE,
        [*then(via="image", image="page.png"), *work(2, 4)],
        "scenario-image",
    ),
    Case("history-trimmed", "SlidingWindow", EVERY, work(10), "renamed-field"),
    Case("thinking-dropped", "ThinkingDropped", shipped="merge-leftovers"),
    Case("template-rerendered", "Unlucky", (*CLAUDE, *OPENAI), provider=Rerendering),
    Case("ephemeral-injection", "HintNotKept", (*CLAUDE, *OPENAI), shipped="merge-leftovers"),
    Case("ephemeral-injection", "LeadNotKept", GEMINI, shipped="merge-leftovers"),
    Case(
        "system-hoisted", "InboxHoisted", EVERY, around({"interject": "Be brief."}), "scenario-interjection"
    ),
    Case("marker-missing", "NoMarkers", MARKED, shipped="lint-gate"),
    Case("marker-missing", "SharedPartUnmarked", (*CLAUDE, *CONVERSE), shipped="lint-gate"),
    Case("marker-misplaced", "MarkerStays", MARKED, shipped="lint-gate"),
    Case("marker-misplaced", "MarkerAfterSessionId", MARKED, shipped="lint-gate", sound="CarefulSessionId"),
    Case("marker-invalid", "MarkersPileUp", (*CLAUDE, *CONVERSE), work(4), "lint-gate"),
    Case("marker-invalid", "CarefulLifetime", (CHAT,), shipped="lint-gate"),
    Case("lookback-exceeded", "OnlyTheEndMarked", CONVERSE, WIDE, "port-clash"),
    Case(
        "lookback-exceeded", "CaptionsOutrunMarker", (*CLAUDE, *OPENAI), WIDE, "port-clash", "CarefulCaptions"
    ),
    Case("below-minimum", "MarkerTooEarly", (*CLAUDE, *CONVERSE), shipped="lint-gate", env=OLD_CLAUDE),
    Case("below-minimum", "MarkerTooEarly", OPENAI, shipped="lint-gate"),
    Case("below-minimum", "ShorterRules", GEMINI),
    Case(
        "ttl-expired", "Agent", (*CLAUDE, *CONVERSE), around({"wait": "6m"}), "last-page", "CarefulLifetime"
    ),
    Case("ttl-expired", "Agent", (RESPONSES,), around({"wait": "40m"}), sound="CarefulLifetime"),
    Case("ttl-expired", "ShortRetention", OPENAI, around({"wait": "6m"}), "last-page", env=OLD_GPT),
    Case("model-switched", "FallbackStays", EVERY, around({"fail": 529}), "scenario-overloaded"),
    Case("model-switched", "HandoffKeepsHistory", CLAUDE, then(via="handoff"), "scenario-handoff"),
    Case("parameter-changed", "EffortFollowsMode", MARKED, then(via="plan"), "scenario-plan-mode"),
    Case("parameter-changed", "EffortVaries", GEMINI, work(4), provider=RendersEffort),
    Case("cache-key-changed", "KeyPerProcess", OPENAI, then(), "scenario-resume"),
    Case("cache-key-missing", "NoKey", OPENAI, env=OLD_GPT, provider=Machines),
    Case(
        "cache-key-shared",
        "SpecialistsShareKey",
        OPENAI,
        delegated(5, 2),
        sound="CarefulSpecialists",
        env=OLD_GPT,
        provider=Overflowing,
    ),
    Case("route-changed", "NoKey", provider=Router),
    Case("fork-diverged", "ForkHasFewerTools", EVERY, [*work(2), *delegated(1, 1)], "scenario-sub-agents"),
    Case("resume-diverged", "ResumeDropsContext", EVERY, then(), "scenario-resume"),
    Case("compaction-diverged", "SeparateSummariser", EVERY, around({"fill": "99%"}), "scenario-compaction"),
    Case(
        "concurrent-cold-start",
        "WorkersStartTogether",
        EVERY,
        [{"parallel": delegated(3, 0)}],
        "scenario-sub-agents",
        "CarefulWorkers",
    ),
    Case("write-never-read", "ScreeningIsMarked", MARKED, SCREENED, "merge-leftovers", "CarefulScreening"),
    Case("explicit-cache-stuck", "CacheObject", ("gemini",), shipped="lint-gate"),
    Case("unknown", "Unlucky", provider=Forgetful),
]

_NO_MARKERS = dict.fromkeys(GEMINI, "its implicit cache takes no markers")
_NO_KEY = dict.fromkeys((*CLAUDE, *GEMINI), "it has no cache key")
CANNOT = {
    "template-rerendered": dict.fromkeys(GEMINI, "no local engine serves it"),
    "marker-missing": _NO_MARKERS,
    "marker-misplaced": _NO_MARKERS,
    "marker-invalid": _NO_MARKERS | {RESPONSES: "it ignores surplus markers, and takes both lifetimes"},
    "lookback-exceeded": _NO_MARKERS,
    "ttl-expired": dict.fromkeys(GEMINI, "no request can choose the lifetime, so every version has it"),
    "cache-key-changed": _NO_KEY,
    "cache-key-missing": _NO_KEY,
    "cache-key-shared": _NO_KEY,
    "write-never-read": dict.fromkeys(GEMINI, "a write costs nothing extra"),
    "explicit-cache-stuck": dict.fromkeys(
        (*CLAUDE, *OPENAI, "gemini-interactions"), "it has no cache objects"
    ),
}
