"""Shows how far a run is and how long it has left: in a terminal, a notebook or a log."""

import datetime
import html
import math
import sys
import time
from collections.abc import Callable
from typing import Any

_LOG_SECONDS = 30
_REDRAW_SECONDS = 0.2
_MOST_ERRORS = 5


class Progress:
    """Counts a run's fits, and shows them.

    `show` None draws a bar where someone is watching; True also writes lines to a log. `deadline` is a
    budget's, by `time.monotonic`. `on_begin` is called when the first fit is about to be made, and `on_sent`
    once a cluster has taken it, or it has been made. `leader` describes the best candidate so far, and
    `errors` are the first few of the fits that failed.
    """

    def __init__(self, total: int, show: bool | None, deadline: float = math.inf) -> None:
        self.total, self.done, self.failed = total, 0, 0
        self.on_begin: Callable[[], None] = lambda: None
        self.on_sent: Callable[[], None] = lambda: None
        self.errors: list[str] = []
        self.leader: str | None = None
        self._deadline = deadline
        self.computed = 0
        self._started: float | None = None
        self._drawn = 0.0
        self._view: Any = None
        self._show = show
        self._medium: str | None = None

    def skip(self, fits: int) -> None:
        self.done += fits

    def advance(self, fits: int, errors: list[str]) -> None:
        now = time.monotonic()
        if self._started is None:
            self._started = self._drawn = now
        if fits and not self.computed:
            self.on_sent()
        self.done, self.computed = self.done + fits, self.computed + fits
        if errors:
            self.failed += len(errors)
            self.errors = list(dict.fromkeys([*self.errors, *errors]))[:_MOST_ERRORS]
        self.total = max(self.total, self.done)
        if now - self._drawn < _REDRAW_SECONDS:  # so a study that is over at once shows nothing
            return
        self._medium = self._medium or _medium_for(self._show)
        if self._medium != "log" or now - self._drawn >= _LOG_SECONDS:
            self._drawn = now
            self._draw()

    @property
    def has_deadline(self) -> bool:
        return self._deadline < math.inf

    @property
    def seconds_left(self) -> float | None:
        if not self.computed or self._started is None:
            return None
        now = time.monotonic()
        return max(
            0, min((now - self._started) / self.computed * (self.total - self.done), self._deadline - now)
        )

    def close(self, finished: bool) -> None:
        if self._view is None:
            return
        if finished:
            self.total = self.done  # the total was an upper bound
        self._draw()
        if self._medium == "terminal":
            self._view.stop()

    def _share(self) -> float:
        """Of the fits, or of the time until the deadline if that is more."""
        now = time.monotonic()
        spent = now - (self._started or now)
        return min(1, max(self.done / max(self.total, 1), spent / max(spent + self._deadline - now, 1e-9)))

    def _draw(self) -> None:
        text = describe_progress(self.done, self.total, self.failed, self.seconds_left)
        text += f"; best so far: {self.leader}" if self.leader else ""
        if self._medium == "log":
            print(text, file=sys.stderr, flush=True)
        elif self._medium == "terminal":
            if self._view is None:
                from rich.console import Console
                from rich.progress import BarColumn, TextColumn
                from rich.progress import Progress as Bars

                columns = BarColumn(20), TextColumn("{task.description}", markup=False)
                self._view = Bars(
                    *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
                )
                self._view.add_task(text)
                self._view.start()
            self._view.update(self._view.task_ids[0], description=text, completed=self._share(), total=1)
        elif self._medium == "notebook":
            from IPython.display import display

            bar = f'<progress value="{round(self._share() * self.total)}" max="{self.total}"></progress>'
            content = {"text/html": f"{bar} {html.escape(text)}", "text/plain": text}
            if self._view is None:
                self._view = display(content, raw=True, display_id=True)
            else:
                self._view.update(content, raw=True)


def _medium_for(show: bool | None) -> str:
    if show is False:
        return "none"
    if "IPython" in sys.modules:
        from rich.console import Console

        if Console(stderr=True).is_jupyter:
            return "notebook"
    return "terminal" if sys.stderr.isatty() else "log" if show else "none"


def describe_progress(done: int, total: int, failed: int, seconds_left: float | None) -> str:
    left = "-:--:--" if seconds_left is None else datetime.timedelta(seconds=round(seconds_left))
    return f"{done:,} of {total:,} fits{f' ({failed:,} failed)' if failed else ''}, {left} left"
