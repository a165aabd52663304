"""Keeps credentials out of whatever is stored or shown."""

import functools
import json
import os
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

HIDDEN = "***"
# A shorter value could be any word, and hiding it everywhere would garble the text.
_SHORTEST = 8
_WORDS = (
    "secret|password|passwd|passphrase|token|credentials?|authorization|auth|signature|cookie"
    "|(?:api|access|secret|account)?key(?:_?id)?|connection_?string"
)
# A name that ends in one of the words: `api_key`, `sessionToken` and `PGPASSWORD`, but not `monkey`.
_ENDING = rf"(?:(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{_WORDS})|(?i:password))"
_SECRET_NAME = re.compile(rf"{_ENDING}$")
_URL = re.compile(r"\b[A-Za-z][\w+.-]{0,30}://\S*[^\s'\",.;:)\]}]")
_QUOTED = r"""'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.)*\""""
_SETTINGS = (
    # A YAML key that begins its line, with the lines that are indented below it.
    re.compile(
        rf"""(?m)^(?P<name>(?P<indent> *+)(?:- +)?["']?[\w.-]*?{_ENDING}["']?:)(?!\S).*"""
        r"""(?:\n+(?P=indent) .*)*"""
    ),
    re.compile(rf"""(?P<name>{_ENDING}["']?(?::[ ]+|:(?=["'])| ?= ?))(?:{_QUOTED}|[^\n,)}}]+)"""),
    re.compile(rf"(?P<name>--[\w-]*?{_ENDING} +)\S+"),
)


def shown_path(path: str) -> str:
    """`path` without the user, password and query of any URL in it."""
    if "://" not in path:
        return path
    scheme = re.split("://|::", path)[0] if re.match(r"[\w+.-]+(?:://|::)", path) else "url"
    before, _, address = path.partition("://")[2].rpartition("@")
    # This @ may end a password or be part of a query, so neither side of it is safe.
    if "?" in before or "#" in before:
        return f"{scheme}://…"
    return f"{scheme}://{re.split('[?#]', address)[0]}"


def safe_url(url: str) -> str:
    """Without its user, password and query. An @ that can only be part of the path stays."""
    scheme, is_url, rest = url.partition("://")
    before = rest.rpartition("@")[0]
    has_user = "/" not in rest.partition("@")[0] and not scheme.startswith(("abfs", "wasb"))
    if before and (has_user or ":" in before):
        return shown_path(url)
    return url.partition("?")[0] if is_url else url


def secrets_in(url: str) -> list[str]:
    """What `safe_url` leaves out. A library's error may quote it apart from its URL."""
    if safe_url(url) == url:
        return []
    rest = url.partition("://")[2]
    user = rest.rpartition("@")[0]
    parts = (user, user.partition(":")[2], rest.partition("?")[2])
    return [form for part in parts for form in (part, unquote(part)) if form]


def without_credentials(text: str, known: Iterable[str] = ()) -> str:
    """Hides those in URLs, the values of settings with a secret's name, and those of the environment.

    JSON stays JSON. `known` are further secrets.
    """
    secrets = (*known, *_of_environment())
    if text.startswith(("{", "[")):
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            return _in_text(text, secrets)
        clean = _in_value(value, secrets)
        return text if clean == value else json.dumps(clean, ensure_ascii=False)
    return _in_text(text, secrets)


def _of_environment() -> list[str]:
    values = (os.environ.get(name, "") for name in os.environ if _is_secret(name))
    return [value for value in values if len(value) >= _SHORTEST]


@functools.lru_cache(maxsize=4096)
def _is_secret(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def _in_value(value: Any, secrets: tuple[str, ...]) -> Any:
    if isinstance(value, dict):
        return {
            _in_text(key, secrets): HIDDEN if _is_secret(key) else _in_value(each, secrets)
            for key, each in value.items()
        }
    if isinstance(value, list):
        return [_in_value(each, secrets) for each in value]
    return _in_text(value, secrets) if isinstance(value, str) else value


@functools.lru_cache(maxsize=256)  # thousands of fits may give one warning
def _in_text(text: str, secrets: tuple[str, ...]) -> str:
    text = _URL.sub(lambda match: safe_url(match[0]), text)
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    text = _SETTINGS[0].sub(rf"\g<name> {HIDDEN}", text)
    for pattern in _SETTINGS[1:]:
        text = pattern.sub(rf"\g<name>{HIDDEN}", text)
    return text
