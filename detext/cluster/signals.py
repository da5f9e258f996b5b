"""Handles SIGTERM and Ctrl-C. They end the run at once, except where there is something to save first."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

from detext.errors import Interrupted

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Signals:
    """Turns SIGINT and SIGTERM into `Interrupted`, or holds them back until the run has saved."""

    def __init__(self) -> None:
        self.received = 0  # The number of a signal that is being held back.
        self._is_holding = False

    @contextlib.contextmanager
    def handled(self) -> Iterator["Signals"]:
        """Installs the handlers for the block, and restores the caller's afterwards.

        Only the main thread can handle signals, so on any other thread this does nothing.
        """
        is_main = threading.current_thread() is threading.main_thread()
        earlier = {number: signal.signal(number, self._handle) for number in _SIGNALS if is_main}
        try:
            yield self
        finally:
            for number, handler in earlier.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextlib.contextmanager
    def held(self, is_holding: bool = True) -> Iterator[None]:
        """Holds signals back within the block, so they only set `received`. With False, they interrupt."""
        was_holding, self._is_holding = self._is_holding, is_holding
        try:
            if self.received and not is_holding:
                raise Interrupted(self.received)
            yield
        finally:
            self._is_holding = was_holding

    def _handle(self, number: int, frame: FrameType | None) -> None:
        # A second Ctrl-C interrupts at once. A second SIGTERM does not, because launchers repeat it unasked.
        is_insisting = number == self.received == signal.SIGINT
        self.received = number
        if is_insisting or not self._is_holding:
            raise Interrupted(number)
