"""What a candidate's fits can reach beyond their rows, as far as its code and its settings show."""

import os
import re
import types
import weakref
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riskgraph.describe.data.source import FeatureSource
from riskgraph.estimators.inputs.frames import as_pandas, is_frame

CODE, LIBRARY, PATH, CLOCK = "code", "library", "path", "clock"
# One of those kinds, and a name.
Reference = tuple[str, str]

# These read no index, no variable of the user's, and no file but one that a parameter names.
_SELF_CONTAINED = {
    *("numpy", "scipy", "sklearn", "riskgraph", "joblib", "threadpoolctl", "narwhals"),
    *("lightgbm", "xgboost", "catboost"),
}
# With these alone, every file that a fit reads is seen when it is opened.
_TRANSPARENT = _SELF_CONTAINED - {"lightgbm", "xgboost", "catboost"} | {"pandas", "operator"}
_ROWS_TRIED = 100
_FILE_NAME = re.compile(r".*\.[A-Za-z]\w{0,7}")

# The functions of `functools.cache` that this process has met in candidates.
memoised: "weakref.WeakSet[Any]" = weakref.WeakSet()


class Reach(NamedTuple):
    """What a candidate's fits may read besides their rows, and so what to watch them for.

    `code` names the user's functions, classes and containers, any of which may hold on to what it read.
    `files` exist and are named by the candidate, whose compiled `libraries` may read them unseen, or
    others in the `folders`. `keyed_at` is when the study's code was read for its keys.
    """

    code: frozenset[str]
    libraries: frozenset[str]
    keyed_at: float
    files: frozenset[str] = frozenset()
    folders: frozenset[str] = frozenset()
    asks_date: bool = False

    def shared_with(self, other: "Reach") -> "Reach":
        """That of a step which both have. Their own fits answer for the files and the date."""
        return Reach(self.code & other.code, self.libraries & other.libraries, self.keyed_at)


def reach_of(references: Collection[Reference], keyed_at: float) -> Reach | None:
    """None for a candidate that can read nothing, as most are."""
    code, libraries, paths = (
        frozenset(name for kind, name in references if kind == wanted) for wanted in (CODE, LIBRARY, PATH)
    )
    files = folders = frozenset[str]()
    if libraries - _TRANSPARENT:
        # Code often joins a file's name to a folder that it names too, or to one in the working folder.
        names = set(filter(_FILE_NAME.fullmatch, paths))
        folders = frozenset([os.curdir, *filter(os.path.isdir, paths - names), *map(str, Path().glob("*/"))])
        joined = (str(Path(folder, name.lstrip(os.sep))) for folder in folders for name in names)
        files = frozenset(filter(os.path.isfile, (*paths, *joined)))
    libraries -= _SELF_CONTAINED
    asks_date = any(kind == CLOCK for kind, _ in references)
    return Reach(code, libraries, keyed_at, files, folders, asks_date) if code or libraries or files else None


def references_in(text: str) -> list[Reference]:
    if text == "filename":  # scikit-learn's vectorizers then open the files that their rows name
        return [(CODE, text)]
    if len(text) > 4096 or not ("." in text or os.sep in text):
        return []
    # SQL names a file in quotes.
    return [(PATH, each) for each in (text, *text.split("'")[1::2]) if "\n" not in each and "\0" not in each]


def clock_in(code: types.CodeType) -> list[Reference]:
    """No hook sees `date.today()` or `Timestamp("now")`, but the code names them."""
    inner = [
        each for const in code.co_consts if isinstance(const, types.CodeType) for each in clock_in(const)
    ]
    names = {*code.co_names, *(each for each in code.co_consts if isinstance(each, str))}
    return inner + [(CLOCK, name) for name in names & {"today", "now", "utcnow"}]


def name_of(code: Any) -> str:
    line = getattr(getattr(code, "__code__", None), "co_firstlineno", "")  # tells lambdas apart
    return f"{getattr(code, '__module__', '')}.{getattr(code, '__qualname__', '')}:{line}"


def with_files_of(reach: Reach, source: FeatureSource) -> Reach:
    """With the files that a column names, as of images, if a compiled library may be what reads them."""
    kind = getattr(source.empty, "dtype", None)
    if not reach.folders or (isinstance(kind, np.dtype) and kind.kind not in "OUT"):
        return reach
    if not _files_in(source.take(np.arange(min(source.shape[0], _ROWS_TRIED))), reach.folders):
        return reach
    return reach._replace(files=reach.files | _files_in(source.take_all(), reach.folders))


def _files_in(X: Any, folders: frozenset[str]) -> set[str]:
    if not is_frame(X):
        X = pd.DataFrame(pd.Series(X, dtype=object) if isinstance(X, list) else X.reshape(len(X), -1))
    files: set[str] = set()
    for _, column in as_pandas(X).select_dtypes(exclude="number").items():
        first = next(iter(names := column.dropna()), None)
        if isinstance(first, str | os.PathLike) and _FILE_NAME.fullmatch(str(first)):
            homes = [each for each in folders if os.path.isfile(Path(each, first))]  # noqa: PTH113
            files.update(str(Path(each, str(name))) for each in homes for name in names)
    return files
