"""Results go to stdout, and everything else to stderr."""

import json
import sys
from typing import Any


def say(text: str) -> None:
    print(text, flush=True)


def tell(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def say_json(value: Any) -> None:
    say(json.dumps(value, indent=2, allow_nan=False))
