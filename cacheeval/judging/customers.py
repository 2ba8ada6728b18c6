"""A run in which one customer asks everything cannot show whether customers still share a prefix."""

from collections.abc import Sequence

from msgspec.structs import replace

from cacheeval.core.differences import Difference
from cacheeval.differences.table import row_of
from cacheeval.store.runs import Plan
from cacheeval.suite.variables import vars_in


def who_never_varies(plan: Plan) -> str:
    """The variable that tells the new version who asks, if every task gives it one value.

    Where `customer` is not sent, any variable may stand for it.
    """
    sent, tasks = vars_in(plan.versions["new"], [task.env for task in plan.suite.tasks]), plan.suite.tasks
    names = ["customer", *([] if "customer" in sent else sent)]
    if not sent or any(len({task.vars.get(name) for task in tasks}) > 1 for name in names):
        return ""
    return "customer" if "customer" in sent else sent[0]


def given_one_customer(found: Sequence[Difference], plan: Plan) -> tuple[Difference, ...]:
    """A change to the prefix may then have put something of the customer's own in front."""
    changed = [each for each in found if row_of("", each.name).in_prefix]
    if not (changed and (who := who_never_varies(plan))):
        return tuple(found)
    detail = f"every task has the same `{who}`, so a prefix that customers no longer share would not show"
    return (
        *(replace(each, kind="may_cost", settled_by="customers", detail=detail) for each in changed),
        *(each for each in found if each not in changed),
    )
