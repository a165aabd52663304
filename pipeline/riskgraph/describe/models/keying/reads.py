"""What a fit read besides its rows, and whether that is still as it was."""

import functools
import glob
import hashlib
import os
import stat
import time
from pathlib import Path

from riskgraph.describe.data.digests import digest

FILE, FOLDER, PATTERN, VARIABLE, UNKEYABLE = "file", "folder", "pattern", "variable", "unkeyable"
DATE = "date"
MISSING, STREAM = "missing", "stream"
# One of those kinds, and a name: of something unkeyable, the words for it. A folder stands for its files.
Read = tuple[str, str]
# With the `state_of` each when it was read, or None where a worker's may differ from the driver's.
Reads = dict[Read, str | None]

# A larger file counts by its size and times, to spare reading it in every run.
_MOST_BYTES_HASHED = 2**28


def state_of(read: Read) -> str:
    """A text that changes when what was read does. It is quick to find, and alike where files are shared."""
    kind, name = read
    if kind == DATE:
        return time.strftime("%Y-%m-%d")
    if kind == VARIABLE:
        return digest(ascii(os.environ.get(name)).encode()).hex()
    if kind == PATTERN:
        return digest(*map(os.fsencode, matches(name))).hex()
    if kind == FOLDER:
        files = matches(str(Path(glob.escape(name), "*")))
        return digest(*(os.fsencode(f"{each} {state_of((FILE, each))}") for each in files)).hex()
    try:
        status = Path(name).stat()
    except (OSError, ValueError):
        return MISSING
    if not stat.S_ISREG(status.st_mode):
        return "folder" if stat.S_ISDIR(status.st_mode) else STREAM
    if name.endswith("-wal") and not status.st_size:  # SQLite makes one for a mere reader too
        return MISSING
    return f"{status.st_size} {status.st_mtime_ns}"


def content_of(read: Read) -> str:
    """As `state_of`, but the same for a file that was written again with what it held."""
    state = state_of(read)
    if read[0] != FILE or not state[0].isdigit():
        return state
    try:
        status = Path(read[1]).stat()
        version = f"{state} {status.st_ino} {status.st_ctime_ns}"
        return version if status.st_size > _MOST_BYTES_HASHED else _hash(read[1], version)
    except OSError as error:
        return type(error).__name__


def matches(pattern: str) -> list[str]:
    found = glob.iglob(pattern, recursive=True, include_hidden=True)  # noqa: PTH207 (it may be absolute)
    return sorted(name for name in found if "__pycache__" not in name)


def obstacle_in(reads: Reads) -> str | None:
    """What keeps a fit that made these reads out of this process's cache, if anything."""
    for (kind, name), state in reads.items():
        if kind == UNKEYABLE:
            return name
        if state == STREAM:
            return f"the stream {name!r}"
        if state is not None and state != state_of((kind, name)):
            return f"{name!r}, which has changed since or differs on a worker"
    return None


@functools.lru_cache(2**14)
def _hash(name: str, version: str) -> str:
    with Path(name).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
