"""Coded warnings about the method, kept with a run."""

from typing import NamedTuple


class Notice(NamedTuple):
    code: str
    message: str
