"""What tells a run from its neighbours and has no part in its fits: its tags, and the user's git commit."""

import datetime
import logging
import os
import re
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from riskgraph.credentials import masked, without_credentials
from riskgraph.describe.models.keying.libraries import library_at
from riskgraph.errors import is_number, refuse
from riskgraph.keep.results.metadata import GitState

_LONGEST_TAG = 250
_GIT_SECONDS = 0.4
# A question that took too long is not asked again for a while, so that a loop of studies waits only once.
_PAUSE_SECONDS = 60
_paused_until: dict[tuple[Path, str], float] = {}
_log = logging.getLogger("riskgraph")


def checked_tags(tags: Any) -> dict[str, str] | None:
    """As text, so that a tag is the same from Python, a workflow and a flag. Secrets are hidden."""
    if tags is None:
        return None
    if not isinstance(tags, Mapping):
        raise refuse("tags", "a mapping of names to values", tags, "Try {'features': 'v2'}.")
    short = f"one line of at most {_LONGEST_TAG} characters"
    for name, value in tags.items():
        if not (isinstance(name, str) and name.strip() and _is_short_line(name)):
            raise refuse("each name in tags", f"text, in {short}", name, "Try {'features': 'v2'}.")
        is_plain = is_number(value) or isinstance(value, str | bool | np.bool_ | datetime.date)
        if not (is_plain and _is_short_line(str(value))):
            rule = f"text, a number or a date, in {short}"
            raise refuse(f"tags[{name!r}]", rule, value, "Give a short label, such as 'v2'.")
    hidden = masked({name: str(value) for name, value in tags.items()})
    return {without_credentials(name): without_credentials(text) for name, text in hidden.items()} or None


def _is_short_line(text: str) -> bool:
    return len(text) <= _LONGEST_TAG and text.isprintable()


def git_state(folder: Path | None = None) -> GitState | None:
    """Of the repository around `folder`: by default the running script's, or else the working folder.

    None if there is no repository, no commit or no git. Untracked files are no edits, as a store is one.
    """
    try:
        folder = (folder or _users_folder()).resolve()
        if not any((each / ".git").exists() for each in (folder, *folder.parents)):
            return None
    except OSError as error:
        _log.info("No git commit is recorded: %r", error)
        return None
    status = _ask_git(folder, "status", "--porcelain=v2", "--branch", "--no-ahead-behind", "-uno")
    answer = status or _ask_git(folder, "rev-parse", "--verify", "HEAD")
    if (commit := re.match(r"(?:# branch\.oid )?([0-9a-f]{40,64})\b", answer)) is None:
        return None
    is_edited = any(not line.startswith("#") for line in status.splitlines()) if status else None
    return GitState(commit[1], is_edited)


def _users_folder() -> Path:
    """A notebook's or a test runner's main module is an installed one, and says nothing of the user."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    is_own = script and Path(script).is_file() and not library_at(script)
    if script and is_own and Path(script).absolute().parent != Path(sys.executable).parent:
        return Path(script).resolve().parent
    return Path.cwd()


def _ask_git(folder: Path, question: str, *options: str) -> str:
    """Empty if git fails or is slow. It takes no lock, so to stop it leaves the repository as it was."""
    if time.monotonic() < _paused_until.get((folder, question), 0):
        return ""
    # Inside a hook, these would name another repository than the one around the folder.
    ignored = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    try:
        return subprocess.run(
            ["git", "--no-optional-locks", "-c", "core.fsmonitor=", question, *options],
            cwd=folder,
            env={name: value for name, value in os.environ.items() if name not in ignored},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_SECONDS,
            check=True,
        ).stdout.decode(errors="replace")
    except (OSError, subprocess.SubprocessError) as error:
        if isinstance(error, subprocess.TimeoutExpired):
            _paused_until[folder, question] = time.monotonic() + _PAUSE_SECONDS
        _log.info("git %s gave no answer: %r", question, error)
        return ""
