"""What a person sees: the log and the progress bar on stderr, and tables of results on stdout."""

import contextlib
import logging
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from detext.errors import redact
from detext.runtime import STDERR_LOCK, yarn_application

# Outside logging's registry, so that a run neither changes nor feeds the caller's logging.
log = logging.Logger("detext", logging.INFO)

# Pass as `extra` for lines that the progress bar already shows on a terminal.
SHOWN_BY_BAR = {"shown_by_bar": True}

_stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Hides credentials, and escapes control characters so that a label cannot steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda found: repr(found[0])[1:-1], redact(text))


def log_line(record: logging.LogRecord) -> str:
    """Returns a record's printable message. A warning or an error starts with its level."""
    prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
    return prefix + printable(record.getMessage())


class _StderrHandler(logging.Handler):
    """Prints log lines to stderr. Under YARN, all but errors go to stdout."""

    def createLock(self) -> None:
        self.lock = STDERR_LOCK

    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "file_only", False):
            return
        if yarn_application() and record.levelno < logging.ERROR:
            print(log_line(record), flush=True)  # TonY quotes only stderr's first lines when a task fails.
        elif not sys.stderr.isatty():
            print(log_line(record), file=sys.stderr, flush=True)
        elif not getattr(record, "shown_by_bar", False):
            _stderr.print(log_line(record), style="yellow" if record.levelno >= logging.WARNING else None)


log.addHandler(_StderrHandler())


@contextlib.contextmanager
def progress_bar(done: int, total: int) -> Iterator[Callable[[int, str], None]]:
    """Yields `show(done, note)`, which draws only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, note: None
        return
    columns = (
        TextColumn("Training"),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.description}"),
        TimeRemainingColumn(),
        TextColumn("left"),
    )
    with Progress(
        *columns, console=_stderr, transient=True, redirect_stdout=False, redirect_stderr=False
    ) as bar:
        task = bar.add_task("", completed=done, total=total)
        yield lambda done, note: bar.update(task, completed=done, description=note)


def print_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], align: Literal["left", "right"] = "right"
) -> None:
    """Prints to stdout: ruled on a terminal, and as plain aligned lines in a pipe."""
    on_terminal = sys.stdout.isatty()
    table = Table(box=box.ROUNDED if on_terminal else None, pad_edge=on_terminal)
    for index, name in enumerate(header):
        table.add_column(Text(printable(name)), justify=align if index else "left")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(force_terminal=on_terminal, width=None if on_terminal else 1000)
    with console.capture() as drawn:
        console.print(table)
    print(*map(str.rstrip, drawn.get().splitlines()), sep="\n", flush=True)
