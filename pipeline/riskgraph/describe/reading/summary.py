"""Says how a table was read, so that a misreading can be seen at a glance."""

from riskgraph.describe.data.data import Data
from riskgraph.describe.data.source import InMemory
from riskgraph.errors import counted

_MOST_NAMES = 8
_ROLES = ("target", "group", "time", "weight", "id")


def describe_reading(data: Data) -> list[str]:
    """A few short lines: the rows and roles, the features by kind, and what was left out."""
    origin = data._origin
    file = f" from {origin['file']}" if "file" in origin else ""
    roles = ", ".join(f"{role} {origin[role]}" for role in _ROLES if role in origin)
    lines = [f"Read {counted(len(data), 'row')}{file}" + (f": {roles}" if roles else "")]
    if (source := InMemory(data.X)).container == "pandas":
        kinds = source.kinds()
        for kind in ("numeric", "categorical", "date"):
            if names := [name for name in kinds if kinds[name] == kind]:
                lines.append(f"{counted(len(names), f'{kind} column')}: {_joined(names)}")
    if data.segments is not None:
        lines.append(f"Segments: {_joined(list(data.segments))}")
    columns = [*origin.get("drop", ()), *origin.get("ids", ())]
    left_out = [_joined(columns)] if columns else []
    if rows := origin.get("rows_left_out"):
        left_out.append(f"{counted(rows, 'row')} with no target")
    return [*lines, f"Left out: {'; '.join(left_out)}"] if left_out else lines


def _joined(names: list[str]) -> str:
    rest = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(str, names[:_MOST_NAMES])) + rest
