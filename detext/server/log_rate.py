"""Keeps callers from flooding the log."""

import collections
import contextlib
import logging
from collections.abc import Iterator
from time import monotonic

from detext.console import log

_LINES_A_MINUTE = 10


@contextlib.contextmanager
def limited() -> Iterator[None]:
    """Within the block, each line of code logs only so many warnings and errors a minute."""
    counts, minute = collections.Counter[tuple[str, int]](), 0.0

    def is_shown(record: logging.LogRecord) -> bool:
        nonlocal minute
        if record.levelno < logging.WARNING:
            return True
        if minute != (minute := monotonic() // 60):
            counts.clear()
        counts[origin := (record.pathname, record.lineno)] += 1
        if counts[origin] == _LINES_A_MINUTE:
            record.msg = f"{record.msg} (More of these are left out, for up to a minute.)"
        return counts[origin] <= _LINES_A_MINUTE

    with contextlib.ExitStack() as stack:
        for logger in (log, logging.getLogger("asyncio"), logging.getLogger("uvicorn.error")):
            logger.addFilter(is_shown)
            stack.callback(logger.removeFilter, is_shown)
        yield
