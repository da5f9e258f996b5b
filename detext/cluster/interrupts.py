"""Handles SIGTERM, SIGHUP and Ctrl-C. They end the work at once, unless there is something to save first."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from types import FrameType

from detext.errors import Interrupted, PeerError


class Interrupts:
    """Turns signals into `Interrupted`, or holds them back until the run has saved."""

    def __init__(self) -> None:
        self.received = 0  # The number of a signal that is being held back.
        self._is_holding = self._has_raised = False

    @contextlib.contextmanager
    def handled(self) -> Iterator["Interrupts"]:
        """Installs the handlers for the block, and restores the caller's afterwards.

        Only the main thread can handle signals, so on any other thread this does nothing.
        """
        is_main = threading.current_thread() is threading.main_thread()
        numbers = [signal.SIGINT, signal.SIGTERM]
        if hasattr(signal, "SIGHUP"):  # Windows has none.
            hangup = signal.getsignal(signal.SIGHUP)  # nohup ignores it, and a server may reload on it.
            if hangup == signal.SIG_DFL or isinstance(getattr(hangup, "__self__", None), Interrupts):
                numbers.append(signal.SIGHUP)
        earlier = {number: signal.signal(number, self._handle) for number in numbers if is_main}
        try:
            yield self
        except Exception as error:
            if self._has_raised and not isinstance(error, PeerError):
                raise Interrupted(self.received) from error  # Native code has put its own error in its place.
            raise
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
        is_cleaning_up = isinstance(sys.exc_info()[1], Interrupted)
        if is_insisting or not (self._is_holding or is_cleaning_up):
            self._has_raised = True
            raise Interrupted(number)
