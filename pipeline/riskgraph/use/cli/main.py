"""The `riskgraph` command."""

import atexit
import functools
import gc
import io
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from riskgraph.errors import InputError, explained
from riskgraph.use.cli import jobs, nightly, predict, results, studies, trials, upkeep
from riskgraph.use.cli.common import say, tell
from riskgraph.version import __version__

_COMMANDS: list[Callable[..., None]] = [
    studies.init,
    studies.run,
    studies.plan,
    jobs.submit,
    jobs.status,
    jobs.cancel,
    results.show,
    trials.trials,
    results.compare,
    results.changes,
    results.report,
    predict.predict,
    predict.export,
    nightly.history,
    nightly.promote,
    nightly.nightly,
    upkeep.delete,
    upkeep.cache,
    upkeep.doctor,
]
# These end within moments, so collecting garbage among their imports would only take time.
_BRIEF = (results.show, nightly.history, jobs.status, jobs.cancel)
_FAILED, _BAD_INPUT, _INTERRUPTED = 1, 2, 130


def _show_version(asked: bool) -> None:
    if asked:
        say(f"riskgraph {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Which model is best, how good is it really, and is the difference real?

    Start with `riskgraph run DATA.csv --target COLUMN`, or with `riskgraph init`.
    """


def _without_tracebacks(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def guarded(**arguments: Any) -> None:
        try:
            command(**arguments)
        except (typer.Exit, typer.BadParameter, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            tell("Interrupted. The same command resumes from the fits that had finished.")
            raise typer.Exit(_INTERRUPTED) from None
        except Exception as error:
            if os.environ.get("RISKGRAPH_DEBUG"):
                raise
            tell(f"Error: {explained(error)}")
            raise typer.Exit(_BAD_INPUT if isinstance(error, InputError) else _FAILED) from None

    return guarded


def _make_app(commands: Sequence[Callable[..., None]]) -> typer.Typer:
    made = typer.Typer(
        no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )
    made.callback()(_root)
    for command in commands:
        made.command()(_without_tracebacks(command))
    return made


app = _make_app(_COMMANDS)


def main() -> None:
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # cron's locale may have no × or ²
    # Typer is slow to build a command's options, so only the one that is asked for is built.
    asked = [command for command in _COMMANDS if sys.argv[1:2] == [command.__name__]]
    if asked and asked[0] in _BRIEF:
        gc.disable()
    # At Python's own rate, collections add a tenth to the imports, and as much again at exit.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    if sys.argv[1:2] == ["run"]:
        began = time.monotonic() - time.process_time()
        from riskgraph.compute.planning.budget import command_began  # slow to import

        command_began.set(began)
    _make_app(asked or _COMMANDS)(prog_name="riskgraph")
