"""What a user is told of a workflow before it runs. The command line imports this at start-up."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from riskgraph.errors import counted, explained

if TYPE_CHECKING:
    from riskgraph.describe.data.data import Data
    from riskgraph.use.workflow.workflow import Workflow

_MOST_NAMES = 8
_ROLES = ("target", "event", "group", "time", "weight", "id")


def check_aloud(workflow: "Workflow", tell: Callable[[str], None]) -> None:
    """Checks it, and tells how each data set was read, and which are left out."""
    from riskgraph.conclude.runs.summary import printable

    workflow.check(on_read=lambda data: tell("\n".join(map(printable, describe_reading(data)))))
    for data_name, error in workflow.failures.items():
        tell(f"Going on without {data_name!r}: {explained(error)}")


def describe_fits(workflow: "Workflow") -> str:
    fits, more = workflow.count_fits()
    return f"up to {fits:,} fits" + (f", and then {more:,} for diagnostics" if workflow.diagnostics else "")


def describe_reading(data: "Data") -> list[str]:
    """A few short lines: the rows and roles, the features by kind, and what was left out."""
    origin = data._origin
    file = f" from {origin['file']}" if "file" in origin else ""
    parts = {role: f"{role} {origin[role]}" for role in _ROLES if role in origin}
    if "targets" in origin:
        parts["target"] = f"{len(origin['targets']):,} targets ({_joined(origin['targets'])})"
    roles = ", ".join(parts.values())
    lines = [f"Read {counted(len(data), 'row')}{file}" + (f": {roles}" if roles else "")]
    if (source := data._source).container == "pandas":
        kinds = source.kinds()
        for kind in ("numeric", "categorical", "date"):
            if names := [name for name in kinds if kinds[name] == kind]:
                lines.append(f"{counted(len(names), f'{kind} column')}: {_joined(names)}")
    if data.segments is not None:
        lines.append(f"Segments: {_joined(list(data.segments))}")
    columns = [*origin.get("drop", ()), *origin.get("ids", ())]
    left_out = [_joined(columns)] if columns else []
    if rows := origin.get("rows_left_out"):
        lack = (
            "a target missing" if "targets" in origin else "no target" + " or no event" * ("event" in origin)
        )
        left_out.append(f"{counted(rows, 'row')} with {lack}")
    return [*lines, f"Left out: {'; '.join(left_out)}"] if left_out else lines


def _joined(names: list[str]) -> str:
    rest = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(str, names[:_MOST_NAMES])) + rest
