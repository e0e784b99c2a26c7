"""The steps of a job, as its `steps` parameter gives them."""

from typing import Any, NamedTuple

from dueout_jobs.environment import as_text

SHAPE = "`steps` must be a list, each item with a `name` and a `command`, and perhaps a `max_rc`."


class Step(NamedTuple):
    name: str
    command: str
    max_rc: int


def steps_of(listed: Any, max_rc: int) -> list[Step]:
    """A list, since a database may reorder the keys of a mapping."""
    try:
        steps = [_step(**{"max_rc": max_rc} | item) for item in listed]
    except (TypeError, ValueError):
        raise ValueError(SHAPE) from None
    if not steps or not all(step.command for step in steps):
        raise ValueError(SHAPE)
    if len({step.name.upper() for step in steps}) < len(steps):
        raise ValueError("Two steps have one name. Rename one of them.")
    return steps


def _step(name: Any, command: Any, max_rc: Any) -> Step:
    return Step(as_text(name), as_text(command), int(max_rc))


def remaining(steps: list[Step], first: str) -> list[Step]:
    for place, step in enumerate(steps):
        if first.upper() in ("", step.name.upper()):
            return steps[place:]
    names = ", ".join(step.name for step in steps)
    raise LookupError(f"There is no step {first}. The steps are {names}.")
