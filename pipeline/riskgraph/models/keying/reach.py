"""What a candidate's fits can reach beyond their rows, as far as its code and its settings show."""

import os
import re
import weakref
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

CODE, LIBRARY, PATH = "code", "library", "path"
# One of those three kinds, and a name.
Reference = tuple[str, str]

# These read no index, no variable of the user's, and no file but one that a parameter names.
_SELF_CONTAINED = {
    *("numpy", "scipy", "sklearn", "riskgraph", "joblib", "threadpoolctl", "narwhals"),
    *("lightgbm", "xgboost", "catboost"),
}
# With these alone, every file that a fit reads is seen when it is opened.
_TRANSPARENT = _SELF_CONTAINED - {"lightgbm", "xgboost", "catboost"} | {"pandas", "operator"}
_FILE_NAME = re.compile(r".*\.[A-Za-z]\w{0,7}")

# The functions of `functools.cache` that this process has met in candidates.
memoised: "weakref.WeakSet[Any]" = weakref.WeakSet()


class Reach(NamedTuple):
    """`code` names the user's functions, classes and containers, any of which may hold on to what it read.

    `files` exist and are named by the candidate, whose compiled `libraries` may read them unseen.
    `keyed_at` is when the study's code was read for its keys.
    """

    code: frozenset[str]
    libraries: frozenset[str]
    files: frozenset[str]
    keyed_at: float

    def shared_with(self, other: "Reach") -> "Reach":
        code, libraries = self.code & other.code, self.libraries & other.libraries
        return Reach(code, libraries, self.files & other.files, self.keyed_at)


def reach_of(references: Collection[Reference], keyed_at: float) -> Reach | None:
    """None for a candidate that can read nothing, as most are."""
    code, libraries, paths = (
        frozenset(name for kind, name in references if kind == wanted) for wanted in (CODE, LIBRARY, PATH)
    )
    files = _existing_files(paths) if libraries - _TRANSPARENT else frozenset()
    libraries -= _SELF_CONTAINED
    return Reach(code, libraries, files, keyed_at) if code or libraries or files else None


def references_in(text: str) -> list[Reference]:
    if text == "filename":  # scikit-learn's vectorizers then open the files that their rows name
        return [(CODE, text)]
    if len(text) > 4096 or not ("." in text or os.sep in text):
        return []
    # SQL names a file in quotes.
    return [(PATH, each) for each in (text, *text.split("'")[1::2]) if "\n" not in each and "\0" not in each]


def name_of(code: Any) -> str:
    line = getattr(getattr(code, "__code__", None), "co_firstlineno", "")  # tells lambdas apart
    return f"{getattr(code, '__module__', '')}.{getattr(code, '__qualname__', '')}:{line}"


def _existing_files(paths: frozenset[str]) -> frozenset[str]:
    """Code often joins a file's name to a folder that it names too, or to one in the working folder."""
    names = {each for each in paths if _FILE_NAME.fullmatch(each)}
    folders = [*filter(os.path.isdir, paths - names), *map(str, Path().glob("*/"))] if names else []
    joined = (str(Path(folder, name.lstrip(os.sep))) for folder in folders for name in names)
    return frozenset(filter(os.path.isfile, (*paths, *joined)))
