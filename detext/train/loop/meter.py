"""Measures the loss and the rate of training."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass

_SECONDS_TO_TELL = 2.0  # The waiting share of a shorter time is too noisy to report.


@dataclass
class _Sums:
    """Running totals over a stretch of training."""

    loss_total: float = 0.0
    loss_count: float = 0.0
    lists: int = 0
    seconds: float = 0.0
    waiting: float = 0.0  # The part of `seconds` that was spent waiting for input.


class Meter:
    """Tracks the mean loss and the lists per second, over the current logging window and the whole run.

    Rates include reading and tokenizing. They leave out pauses, and the first step, which compiles.
    """

    def __init__(self, earlier_rate: float) -> None:
        self._earlier_rate = earlier_rate  # Reported if a resumed run has no step left to take.
        self._window, self._overall = _Sums(), _Sums()
        self._mark = time.perf_counter()
        self._ticks = 0
        self._closed: dict[str, float] = {}

    def add_loss(self, total: float, count: float) -> None:
        self._window.loss_total += float(total)
        self._window.loss_count += float(count)

    def tick(self, lists: int, waited: float) -> None:
        """Records a step over `lists` lists, which spent `waited` seconds waiting for input."""
        now = time.perf_counter()
        self._ticks += 1
        for sums in (self._window, self._overall):
            if self._ticks == 2:
                sums.lists, sums.seconds, sums.waiting = 0, 0.0, 0.0
            sums.lists += lists
            sums.waiting += waited
            sums.seconds += now - self._mark
        self._mark = now

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Leaves the time spent in the block out of the rates."""
        start = time.perf_counter()
        yield
        self._mark += time.perf_counter() - start

    @property
    def overall_rate(self) -> float:
        """The lists per second since this process began training."""
        return self._overall.lists / self._overall.seconds if self._overall.lists else self._earlier_rate

    @property
    def waiting_share(self) -> float:
        """The fraction of training time spent waiting for input; 0 until there is enough time to tell."""
        return (
            self._overall.waiting / self._overall.seconds if self._overall.seconds > _SECONDS_TO_TELL else 0.0
        )

    def note(self, unit: str) -> str:
        """Returns the latest loss and rate as text, for the log and the progress bar."""
        figures = self._figures() if self._window.lists else self._closed
        return f"loss {figures['loss']:.4f}  {figures['lists_per_second']:,.0f} {unit}/s"

    def close_window(self) -> dict[str, float]:
        """Returns the mean loss and the lists per second since the last call, and starts a new window."""
        self._closed, self._window = self._figures(), _Sums()
        return self._closed

    def _figures(self) -> dict[str, float]:
        window = self._window
        return {
            "loss": window.loss_total / max(window.loss_count, 1),
            "lists_per_second": window.lists / window.seconds,
        }
