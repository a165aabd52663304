"""A workflow's `nightly` section."""

import datetime
import re
import shlex
from typing import Annotated, Any

from pydantic import Field

from riskgraph.errors import check_choice, refuse
from riskgraph.use.nightly.job import Settings
from riskgraph.use.workflow.sections import Section, below, parse

_UNITS = {"s": "seconds", "min": "minutes", "h": "hours", "D": "days", "d": "days", "W": "weeks"}
_SHELL_SIGNS = {"|", "||", "&", "&&", ";", "<", ">", ">>"}
_Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _NightlySection(Section):
    """The defaults are those of `Settings`: only the keys that are given are passed on."""

    margin: _Amount | None = None
    false_alarms: Annotated[float, Field(gt=0, le=0.5)] = Settings.false_alarms
    loss: str | None = None
    independent: str | None = None
    stale_after: Any = None
    data_tolerance: Annotated[float, Field(ge=0, le=1)] = Settings.data_tolerance
    may_shift: str | int | list[str | int] = []  # noqa: RUF012
    on_alarm: Any = None
    keep_runs: Annotated[int, Field(ge=1)] | None = None
    keep_cache: Any = None
    cache_gb: _Amount | None = None


def parse_nightly(raw: Any, key_path: str) -> Settings:
    given = parse(_NightlySection, raw, key_path).model_dump(exclude_unset=True)
    if given.get("independent") is not None:
        check_choice(
            below(key_path, "independent"),
            given["independent"],
            ("rows", "copies", "groups", "times", "nights"),
        )
    for key, read in (("stale_after", _duration), ("keep_cache", _duration), ("on_alarm", _command)):
        if key in given:
            given[key] = read(given[key], below(key_path, key))
    if "may_shift" in given:
        names = given["may_shift"]
        given["may_shift"] = tuple(map(str, names if isinstance(names, list) else [names]))
    return Settings(**given)


def _duration(raw: Any, key_path: str) -> datetime.timedelta | None:
    if raw is None:
        return None
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?(\w+)", raw) if isinstance(raw, str) else None
    if not found or found[2] not in _UNITS:
        raise refuse(key_path, "a duration, or null for never", raw, "Try 36h, 3D or 2W.")
    return datetime.timedelta(**{_UNITS[found[2]]: float(found[1])})


def _command(raw: Any, key_path: str) -> tuple[str, ...]:
    way_out = "Try [mail, -s, riskgraph, me@example.org]. No shell reads it, so put pipes in a script."
    error = refuse(key_path, "a program and its arguments, all text", raw, way_out)
    try:
        words = shlex.split(raw) if isinstance(raw, str) else raw
    except ValueError:
        raise error from None
    if words is None:
        return ()
    if (
        not isinstance(words, list)
        or not words
        or not all(isinstance(w, str) and "\0" not in w for w in words)
    ):
        raise error
    if isinstance(raw, str) and _SHELL_SIGNS.intersection(words):
        raise error
    return tuple(words)
