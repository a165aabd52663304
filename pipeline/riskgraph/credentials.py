"""Keeps credentials out of whatever is stored or shown.

`without_credentials` cleans a text, and `masked` a setting. Each needs the other: a setting's value may be a
text with a URL in it, and a text may be settings in JSON.
"""

import contextlib
import copy
import functools
import json
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any
from urllib.parse import unquote

HIDDEN = "***"
# A shorter value could be any word, and hiding it everywhere would garble the text.
_SHORTEST = 8
_DEEPEST = 12
# What these name is a secret, whatever it looks like.
_SURE_WORDS = (
    "secrets?|passwords?|passwd|pwd|(?:db|pg|sql|user|admin|login|smtp|mail|proxy)[_-]?pass"
    "|passphrase|credentials?|authorization|connection_?string"
    "|(?:api|access|secret|account|private|license)[_-]?keys?(?:_?id|_base)?"
    "|(?:api|access|auth|bearer|refresh|session)[_-]?tokens?"
)
_WORDS = f"{_SURE_WORDS}|token|auth|signature|cookie|key(?:_?id)?"
# A name that ends in one of the words: `api_key`, `sessionToken` and `PGPASSWORD`, but not `monkey`.
_START = "(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
_ENDING = rf"(?:{_START}(?i:(?:{_SURE_WORDS})_?\d*|{_WORDS})|(?i:password))"
_SECRET_NAME = re.compile(rf"{_ENDING}$")
_SURE_NAME = re.compile(rf"(?:{_START}(?i:{_SURE_WORDS})_?\d*|(?i:password))$")
# The other words also name columns and the marks of a tokenizer: `sort_key`, `key="age"`, `token="[PAD]"`.
_ORDINARY_NAME = re.compile(
    rf"{_START}(?i:sort|group|partition|primary|foreign|join|merge|cache|batch|feature|column|label|target|time"
    r"|input|output|index|id|pad|unk|oov|eos|bos|sep|cls|mask|start|end|stop|special)[_-]?(?i:key|token)$"
)
_ORDINARY_VALUE = re.compile(r".{0,3}|[A-Za-z]{1,7}|[\d.]{1,7}|[<\[(].*[>\])]|[\w./~-]*\.(?:pem|key|json)")
_COLUMN = re.compile(r"[A-Z]?[a-z]{1,11}(?:[_A-Z][a-z]{1,10}){0,2}(?:_\d+)?|[\w()]+(?: [\w()]+)+")
# How some services' keys begin, which marks them under any name.
_ISSUED = re.compile(
    r"\b(?:sk[-_]|hf_|gh[pos]_|github_pat_|xox[bp]-|AKIA|AIza|Bearer )(?=[\w.-]*[0-9A-Z])[\w.-]{16,}"
)
_URL = re.compile(r"\b[A-Za-z][\w+.-]{0,30}://\S*[^\s'\",.;:)\]}]")
_QUOTED = r"""'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.)*\""""
_SETTINGS = (
    # A YAML key that begins its line, with the lines that are indented below it.
    re.compile(
        rf"""(?m)^(?P<lead>(?P<indent> *+)(?:- +)?["']?(?P<name>[\w.-]*?{_ENDING})["']?:(?!\S) ?)"""
        r"""(?P<value>.*(?:\n+(?P=indent) .*)*)"""
    ),
    re.compile(
        rf"""(?P<lead>(?<![\w-])(?P<name>[\w-]*?{_ENDING})["']?(?::[ ]+|:(?=["'])| ?= ?))"""
        rf"""(?P<value>{_QUOTED}|[^\n,)}}]+)"""
    ),
    re.compile(rf"(?P<lead>--(?P<name>[\w-]*?{_ENDING}) +)(?P<value>\S+)"),
)


def _is_secret(name: str, text: str) -> bool:
    """Whether a setting of this name and value is a secret."""
    if not _may_be_secret(name) or text in ("", "None", "True", "False") or re.fullmatch(r"\*\*\*\d*", text):
        return False
    if _SURE_NAME.search(name):
        return True
    is_column = name.lower().endswith("key") and _COLUMN.fullmatch(text)
    return not (_ORDINARY_NAME.search(name) or _ORDINARY_VALUE.fullmatch(text) or is_column)


@functools.lru_cache(maxsize=4096)
def _may_be_secret(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def _of_environment() -> list[str]:
    values = (os.environ.get(name, "") for name in os.environ if _may_be_secret(name) and name != "PWD")
    return [value for value in values if len(value) >= _SHORTEST]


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
    """`url` without its user, password and query. An @ that can only be part of the path stays."""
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
    """`text` without the secrets in its URLs, in settings with a secret's name, or from the environment.

    JSON stays JSON. `known` are further secrets.
    """
    secrets = (*known, *_of_environment())
    if text.startswith(("{", "[")):
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            return _in_text(text, secrets)
        clean = masked(_in_json(value, secrets))
        return text if clean == value else json.dumps(clean, ensure_ascii=False)
    return _in_text(text, secrets)


def without(text: str, secrets: Iterable[str]) -> str:
    """`text` with these `secrets` hidden, however it quotes them."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, HIDDEN).replace(repr(secret)[1:-1], HIDDEN)
            # A long text may have been cut short.
            if len(secret) >= 2 * _SHORTEST and secret.split() == [secret]:
                text = re.sub(re.escape(secret[: 2 * _SHORTEST]) + r"[\w+/=.~-]*", HIDDEN, text)
        elif len(secret) > 3:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", HIDDEN, text)
    return text


def _in_json(value: Any, secrets: tuple[str, ...]) -> Any:
    if isinstance(value, dict):
        return {_in_text(key, secrets): _in_json(each, secrets) for key, each in value.items()}
    if isinstance(value, list):
        return [_in_json(each, secrets) for each in value]
    return _in_text(value, secrets) if isinstance(value, str) else value


@functools.lru_cache(maxsize=256)  # thousands of fits may give one warning
def _in_text(text: str, secrets: tuple[str, ...]) -> str:
    text = _ISSUED.sub(HIDDEN, without(_URL.sub(lambda match: safe_url(match[0]), text), secrets))
    for pattern in _SETTINGS:
        text = pattern.sub(_hidden_setting, text)
    return text


def _hidden_setting(match: re.Match[str]) -> str:
    name, value = match["name"], match["value"]
    if _is_secret(name, value.strip().strip("'\"")):
        return match["lead"] + HIDDEN
    # What follows an ordinary value may hold further settings.
    return match["lead"] + match.re.sub(_hidden_setting, value)


def masked(value: Any, name: str = "", mask: Callable[[str, str], str] = lambda name, secret: HIDDEN) -> Any:
    """The setting `name`, to be shown: itself, or a copy in which `mask` has replaced each secret.

    It looks inside containers, estimators and other objects.
    """
    return value if _is_plain(value, name) else _Masking(mask).of(value, name, 0)


def secrets_of(value: Any, name: str = "") -> list[str]:
    """The secrets that `masked` hides, to be found in texts that do not name them."""
    found: list[str] = []

    def note(name: str, secret: str) -> str:
        # An error may quote a URL's password, or a header's token, apart from the rest.
        is_part_of = without_credentials(secret) != secret and not _is_secret(name, secret)
        parts = secrets_in(secret) + [m["value"] for m in _SETTINGS[1].finditer(secret)] if is_part_of else []
        found.extend(parts or [secret, *(word for word in secret.split() if len(word) >= _SHORTEST)])
        return HIDDEN

    masked(value, name, note)
    return found


@contextlib.contextmanager
def hiding_in_errors(value: Any) -> Iterator[None]:
    """An error that leaves it quotes no secret of `value`, nor do the errors behind that one."""
    try:
        yield
    except Exception as raised:
        secrets = secrets_of(value)
        error: BaseException | None = raised
        while secrets and error is not None:
            error.args = tuple(
                without(each, secrets) if isinstance(each, str) else each for each in error.args
            )
            error = error.__cause__ or error.__context__
        raise


def _is_plain(value: Any, name: str) -> bool:
    """Whether it cannot hold a secret. Of numbers, only a long password can be one."""
    if isinstance(value, int) and abs(value) > 999:
        return not _SURE_NAME.search(name)
    return isinstance(value, int | float | type | ModuleType | None) or hasattr(type(value), "shape")


class _Masking:
    """One walk of `masked` through a setting. It copies only what holds a secret."""

    def __init__(self, mask: Callable[[str, str], str]) -> None:
        self._mask = mask
        self._seen: dict[tuple[int, str], tuple[Any, Any]] = {}

    @functools.cached_property
    def _environment(self) -> tuple[str, ...]:
        return tuple(_of_environment())

    def of(self, value: Any, name: str, depth: int) -> Any:
        if _is_plain(value, name) or depth > _DEEPEST:
            return value
        if isinstance(value, str | bytes | int):
            text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
            if _is_secret(name, text):
                return self._mask(name, text)
            is_word = len(text) < _SHORTEST or (text.isalpha() and text not in self._environment)
            if is_word or (clean := _in_text(text, self._environment)) == text:
                return value
            mark = self._mask(name, text)
            return clean.replace(HIDDEN, mark) if HIDDEN in clean else f"{clean} {mark}"
        if (place := (id(value), name)) not in self._seen:
            self._seen[place] = value, value  # for an object that holds itself
            self._seen[place] = value, self._inside(value, name, depth + 1)
        return self._seen[place][1]

    def _inside(self, value: Any, name: str, depth: int) -> Any:
        if isinstance(value, Mapping):
            # All that is in a dict of credentials is secret.
            items = {
                key: self.of(each, str(key) if _may_be_secret(str(key)) else name, depth)
                for key, each in value.items()
            }
            return value if all(items[key] is each for key, each in value.items()) else items
        if isinstance(value, list | tuple | set | frozenset):
            names = [name] * len(value)
            if isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], str):  # as a header is
                names[1] = value[0] if _SURE_NAME.search(value[0]) else name
            names = getattr(value, "_fields", names)
            members = [self.of(each, own, depth) for each, own in zip(value, names, strict=True)]
            if all(new is old for new, old in zip(members, value, strict=True)):
                return value
            return tuple(members) if isinstance(value, tuple) else members
        if isinstance(value, functools.partial):
            keywords = self.of(value.keywords, "", depth)
            return value if keywords is value.keywords else functools.partial(value, **keywords)
        # What a fit has learnt is large, and is not shown.
        settings = {
            key: each for key, each in getattr(value, "__dict__", {}).items() if not key.endswith("_")
        }
        if (clean := self.of(settings, "", depth)) is settings:
            return value
        try:
            other = copy.copy(value)
            if other is not value and vars(other) is not vars(value):
                vars(other).update(clean)
                return other
        except Exception as error:
            logging.getLogger("riskgraph").info("A setting cannot be copied (%s).", type(error).__name__)
        return f"{type(value).__name__}({HIDDEN})"
