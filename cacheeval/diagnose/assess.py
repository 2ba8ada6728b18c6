"""Weighs one call against the earlier request: how much reuse it lost, and to what."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from cacheeval.cache.rules import RuleBook
from cacheeval.core.findings import Form
from cacheeval.diagnose import provider, settings
from cacheeval.diagnose.content import content_obstacles
from cacheeval.diagnose.ideal import ideal_read
from cacheeval.diagnose.lineage import SUBSTANTIAL, Case
from cacheeval.diagnose.obstacle import Obstacle, expiry
from cacheeval.diagnose.places import place_of

_NEGLIGIBLE = 32  # tokens
_MOST_HIDDEN = 8
_HISTORY = ("history-edited", "history-trimmed")
_PASSAGES = ("system-changed", "dynamic-value")
_SETUP = (
    "tool-set-changed",
    "tool-schema-changed",
    "system-changed",
    "system-hoisted",
    "model-switched",
    "parameter-changed",
)
# A narrower cause, such as a timestamp or a new key, keeps its own name at an event.
_EVENTS = {
    "resume": ("resume-diverged", "after a restart", _HISTORY),
    "fork": ("fork-diverged", "in a sub-agent's first call", (*_HISTORY, *_SETUP)),
    "compaction": ("compaction-diverged", "in the summary request", (*_HISTORY, *_SETUP)),
}


class Loss(Struct, frozen=True):
    obstacle: Obstacle
    tokens: int
    """In the cache model's estimate."""
    hidden: bool = False


class Assessment(Struct, frozen=True):
    lost_reuse: int = 0
    losses: tuple[Loss, ...] = ()
    ideal: int = 0


_NOTHING = Assessment()


def assess(case: Case, rules: RuleBook) -> Assessment:
    link, read = case.link, case.outcome.usage.read or 0
    if link.tokens - read < _NEGLIGIBLE:
        return _NOTHING
    if link.kind == "head" and case.earlier.settings != case.request.settings:
        return _NOTHING  # Another kind of conversation may need other settings.
    ideal = ideal_read(case, rules)
    lost = ideal - read
    if lost < (least := SUBSTANTIAL if link.kind == "head" else _NEGLIGIBLE):
        return _too_short(case)
    if _disproved(case, ideal, lost):
        return _NOTHING
    if (untimely := _untimely(case, ideal, lost)) is not None:
        return untimely
    obstacles = _obstacles(case)
    if not obstacles:
        return _NOTHING
    first, *behind = obstacles
    hidden = [Loss(later, min(lost, _cost_alone(case, later, ideal)), True) for later in behind]
    hidden = [loss for loss in hidden if loss.tokens >= least]
    return Assessment(lost, (Loss(first, lost), *_some(hidden)), ideal)


def first_change(case: Case) -> Obstacle | None:
    """In the prompt's own blocks, whatever it costs."""
    found = min(content_obstacles(case), key=lambda each: (each.index, each.character or 0), default=None)
    return found and _at_event(case, found)


def shielded(case: Case) -> tuple[tuple[str, Form], ...]:
    """For a call that lost nothing: what changed so soon after a marker that it did no harm."""
    if case.link.kind != "history" or not case.layout.family.uses_markers:
        return ()
    return tuple(dict.fromkeys((each.cause, each.facts.form) for each in content_obstacles(case)))


def stranded(case: Case, loss: Loss) -> Obstacle:
    """The obstacle, with the markers' part in its loss."""
    obstacle, earlier = loss.obstacle, case.earlier
    if loss.hidden or not obstacle.in_block or not case.request.head <= obstacle.index <= case.link.end:
        return obstacle
    if not case.layout.family.uses_markers or not case.link.differences or case.link.kind != "history":
        return obstacle
    intact = case.request.sizes[obstacle.index] - (case.outcome.usage.read or 0)
    roles = (earlier.blocks[length - 1].role for length, _ in earlier.breakpoints if length > earlier.head)
    marked = " ".join("assistant" if role == "assistant" else "user" for role in roles)
    return obstacle.but(stranded=round(max(0.0, min(intact / max(loss.tokens, 1), 1.0)), 3), marked=marked)


def _some(hidden: list[Loss]) -> list[Loss]:
    """Each cause gets room before any has a second place."""
    seen: Counter[str] = Counter()
    ranks = []
    for at, loss in enumerate(hidden):
        seen[loss.obstacle.cause] += 1
        ranks.append((seen[loss.obstacle.cause], at))
    return [hidden[at] for at in sorted(at for _, at in sorted(ranks)[:_MOST_HIDDEN])]


def _too_short(case: Case) -> Assessment:
    """Markers that ask for caching in vain are worth a note, though no arrangement would do better."""
    usage, reported = case.outcome.usage, case.request.usage
    if usage.read or usage.writes or (reported and (reported.read or reported.writes)):
        return _NOTHING
    miss = case.outcome.miss
    if not (miss and miss.reason == "minimum"):
        return _NOTHING
    if not case.layout.family.needs_markers:
        # Nothing asked for caching here, so only a conversation that other models would cache is noted.
        worth = case.link.kind == "history" and 2 * SUBSTANTIAL <= miss.tokens < case.layout.family.minimum
        return Assessment(0, (Loss(settings.short_prompt(case), miss.tokens),)) if worth else _NOTHING
    found = settings.marker_obstacle(case, miss.blocks)
    if found and found.cause == "below-minimum" and miss.idle_s < miss.ttl_s:
        whole = case.request.sizes[case.link.end] < case.layout.family.minimum
        return Assessment(0, (Loss(found.but(form="short-prompt") if whole else found, miss.tokens),))
    return _NOTHING


def _disproved(case: Case, ideal: int, lost: int) -> bool:
    """Reported usage outranks the model, unless another version's entry could explain it."""
    usage = case.request.usage
    if not usage or not usage.consistent:
        return False
    expected = provider.in_reported_tokens(case, ideal)
    if expected < case.layout.family.minimum:
        return True  # By the provider's count there was nothing long enough to read.
    if not usage.read:
        return False
    if (
        case.link.kind == "head"
        and case.request.breakpoints
        and settings.marker_obstacle(case, case.link.end)
    ):
        return False
    return usage.read >= expected - expected * lost // ideal // 4


def _untimely(case: Case, ideal: int, lost: int) -> Assessment | None:
    """When no way of building the request would have helped, the loss is not lost reuse."""
    request, earlier, miss = case.request, case.earlier, case.outcome.miss
    if request.at < earlier.at:
        return _NOTHING
    if miss and miss.reason == "not-ready":
        # Siblings that all diverge from a warm parent would not have needed each other's entry.
        if case.link.kind == "history" and request.at >= earlier.ready and _obstacles(case):
            return None
        return Assessment(0, (Loss(settings.concurrent_start(), lost),))
    if request.at < earlier.ready:
        return _NOTHING
    if request.at - earlier.at < earlier.ttl and not (miss and miss.reason == "expired" and _reaches(case)):
        return None
    cached = earlier.breakpoints if case.layout.family.uses_markers else earlier.ttl
    if case.link.kind != "history" or not cached:
        return _NOTHING
    # Pruning is best done when cold. A change to the head would still bite if the entry lived longer.
    curable = request.at - earlier.at < max(case.layout.family.ttls)
    behind = [found for found in _obstacles(case) if curable and found.index < request.head]
    hidden = [Loss(found, min(lost, _cost_alone(case, found, ideal)), True) for found in behind]
    return Assessment(0, (Loss(expiry(earlier.ttl, curable=curable), lost), *_some(hidden)), ideal)


def _reaches(case: Case) -> bool:
    """Whether the entry that the cache model missed covers all that is carried."""
    return case.outcome.miss is not None and case.outcome.miss.blocks >= case.link.end


def _obstacles(case: Case) -> list[Obstacle]:
    """In the order in which the provider meets them."""
    link = case.link
    if link.kind == "quoted":
        detail = "the summary request retells the history as text instead of extending the last request"
        head = case.request.head
        return [Obstacle("compaction-diverged", case.path(head), detail, head).but(form="retold")]
    found = [*settings.setting_obstacles(case), *_biting(case, list(content_obstacles(case)))]
    found += filter(None, [settings.marker_obstacle(case, link.end), settings.object_stuck(case)])
    found.sort(key=lambda obstacle: (obstacle.index, obstacle.character or 0))
    seen: Counter[tuple[object, ...]] = Counter()
    distinct = []
    for obstacle in found:
        named, facts = _at_event(case, obstacle), obstacle.facts
        place = place_of(named.as_break(0, None))
        # All that an event changes is one fault.
        like = (named.cause, place, facts.form, facts.kind) if named is obstacle else (named.cause,)
        # Each passage of the context has its own author, while one rule edits all of the history.
        if not seen[like] or (named.cause in _PASSAGES and facts.form != "in-history"):
            distinct.append(named.but(nth=seen[like]))
        seen[like] += 1
    return distinct


def _biting(case: Case, found: list[Obstacle]) -> list[Obstacle]:
    """Text that comes and goes behind all that is carried does harm only if the entry ends after it."""
    link, request, family = case.link, case.request, case.layout.family
    if link.kind == "history":
        covered = family.uses_markers and not any(
            length == _kept(case) for length, _ in case.earlier.breakpoints
        )
        stored_whole = covered or family.style == "units"
        return [obstacle for obstacle in found if obstacle.index < link.end or stored_whole]
    if found and family.uses_markers and not link.reset and (first := found[0]).index < request.head:
        in_system = request.blocks[first.index].section == "system" and first.index > 0
        if in_system and request.sizes[request.head] - request.sizes[first.index] < SUBSTANTIAL:
            before = request.blocks[first.index - 1].section == "system"
            marked = any(first.index < length <= case.earlier.head for length, _ in case.earlier.breakpoints)
            if before:
                return [settings.marker_follows_value(case, first)] if marked else []
    return found


def _kept(case: Case) -> int:
    return case.link.differences[-1].old_index if case.link.differences else case.link.end


def _at_event(case: Case, obstacle: Obstacle) -> Obstacle:
    if not case.link.event or case.link.kind != "history":
        return obstacle
    cause, when, covers = _EVENTS[case.link.event]
    # What the conversation did on its previous call too is not the event's doing.
    if obstacle.cause not in covers or obstacle.cause in case.earlier.causes:
        return obstacle
    return replace(obstacle, cause=cause, detail=f"{when}, {obstacle.detail}")


def _cost_alone(case: Case, obstacle: Obstacle, ideal: int) -> int:
    """What an obstacle would cost if those in front of it were gone."""
    request, index = case.request, max(0, min(obstacle.index, case.link.end))
    if case.layout.family.uses_markers and (index <= request.head or obstacle.cause == "lookback-exceeded"):
        last = min(index, request.head)
        index = max((length for length, _ in request.breakpoints if length <= last), default=0)
    readable = request.sizes[index]
    if not case.layout.family.uses_markers and obstacle.in_block and index < case.link.end:
        # Such a cache reads on into the block, up to the character that differs.
        share = max(obstacle.character or 0, 0) / max(len(request.blocks[index].text), 1)
        readable += int((request.sizes[index + 1] - readable) * share)
    return ideal - (readable if readable >= case.layout.family.minimum else 0)
