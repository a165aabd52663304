"""What users are told: the two ways a study goes wrong, notices, and the wording that they share."""

import contextlib
import difflib
import numbers
import re
import reprlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from riskgraph.credentials import masked, secrets_of, without

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80


class InputError(ValueError):
    """A mistake in the data, the arguments or the workflow. The message says how to mend it.

    It is a kind of `ValueError`.

    Examples
    --------
    >>> try:
    ...     rg.KFold(1)
    ... except rg.InputError as error:
    ...     print(error)
    KFold's k must be a whole number of at least 2; got 1. Try KFold(5).
    """


class RunError(RuntimeError):
    """The input was sound, but the run could not be finished or read.

    It is a kind of `RuntimeError`. A few failed fits do not raise it; they are listed in `run.failures`.

    Examples
    --------
    >>> from sklearn.linear_model import PoissonRegressor
    >>> data = rg.problems.Linear().sample(50)  # some targets are negative, so every fit fails
    >>> try:
    ...     rg.evaluate(data, PoissonRegressor(), estimate=rg.KFold(2))
    ... except rg.RunError as error:
    ...     print(error)
    All 2 fits failed. The first, of PoissonRegressor: ValueError: ...
    """


def refuse(argument: str, rule: str, received: Any, way_out: str) -> InputError:
    """The error for `argument`, which must be `rule` and is `received`."""
    name = re.findall(r"\w+|^", argument)[-1]
    shown, way_out = _brief.repr(masked(received, name)), without(way_out, secrets_of(received, name))
    return InputError(f"{argument} must be {rule}; got {shown}. {way_out}")


def explained(error: Exception) -> str:
    is_known = isinstance(error, InputError | RunError)
    return str(error) if is_known else f"{error!r}. For a traceback, set RISKGRAPH_DEBUG=1."


@contextlib.contextmanager
def kept_in(errors: dict[Any, Exception] | None, key: Any) -> Iterator[None]:
    """For one of several things, of which the others go on. With no `errors`, an error is raised as usual."""
    try:
        yield
    except Exception as error:
        if errors is None:
            raise
        errors[key] = error


def listed(names: Iterable[Any], most: int = 12) -> str:
    shown = [repr(name) for name in names]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def nearest(received: Any, valid: Iterable[Any]) -> str:
    """A sentence that offers the valid name closest to a typo, or else all of them."""
    names = {str(name).lower(): name for name in valid}
    close = difflib.get_close_matches(str(received).lower(), names, n=1)
    return f"Did you mean {names[close[0]]!r}?" if close else f"Choose from {listed(names.values(), 30)}."


def check_choice(argument: str, received: Any, valid: Iterable[Any], kind: str = "a known name") -> None:
    choices = list(valid)
    if not isinstance(received, str | numbers.Number) or received not in choices:
        raise refuse(argument, kind, received, nearest(received, choices))


def is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def check_count(argument: str, received: Any, least: int, example: str) -> None:
    if not is_whole(received) or received < least:
        raise refuse(argument, f"a whole number of at least {least}", received, f"Try {example}.")


class Notice(NamedTuple):
    """A coded warning about the method, kept with a run."""

    code: str
    message: str
