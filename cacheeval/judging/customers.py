"""A run in which one customer asks everything cannot show whether customers still share a prefix."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from cacheeval.core.differences import Difference
from cacheeval.core.transcript import Task
from cacheeval.differences.table import row_of
from cacheeval.store.runs import Plan
from cacheeval.suite.variables import vars_in


def why_one_customer(plan: Plan) -> str:
    """Why all tasks are one customer's to the new version. Empty if they are not, or if it has no customers.

    Where the tasks name none, any variable that is sent may stand for one.
    """
    tasks = plan.suite.tasks
    sent = vars_in(plan.versions["new"], [task.env for task in tasks])
    if _varies("customer", tasks):
        return "" if tells_apart(tasks, sent) else "the agent is not sent `{vars.customer}`"
    if "customer" in sent:
        return "every task has the same `customer` under `vars`"
    if sent and not any(_varies(name, tasks) for name in sent):
        return f"every task has the same `{sent[0]}` under `vars`"
    return ""


def tells_apart(tasks: Sequence[Task], sent: Sequence[str]) -> bool:
    """Whether two customers each give the agent something that no other does, such as a token of their own.

    A task's words and files count only for an agent that is sent no variable.
    """
    givers = defaultdict[object, set[str | None]](set)
    for task in tasks:
        given = map(task.vars.get, sent) if sent else (task.repo, _named_in_words(task))
        givers[*given, *sorted(task.env.items())].add(task.vars.get("customer"))
    return len({who for own in givers.values() if len(own) == 1 for who in own}) > 1


def given_one_customer(found: Sequence[Difference], plan: Plan) -> tuple[Difference, ...]:
    """A change to the prefix may then have put something of the customer's own in front."""
    changed = [each for each in found if row_of("", each.name).in_prefix]
    if not (changed and (why := why_one_customer(plan))):
        return tuple(found)
    detail = f"{why}, so a prefix that customers no longer share would not show"
    return (
        *(replace(each, kind="may_cost", settled_by="customers", detail=detail) for each in changed),
        *(each for each in found if each not in changed),
    )


def _named_in_words(task: Task) -> str | None:
    who = task.vars.get("customer")
    return who if who and any(who.lower() in text.lower() for text in task.said) else None


def _varies(name: str, tasks: Sequence[Task]) -> bool:
    return len({task.vars.get(name) for task in tasks}) > 1
