"""The errors that a user is meant to read."""

import difflib
import re
import reprlib
import signal
from collections.abc import Iterable


class DetextError(Exception):
    """A mistake that the user can fix. The message says what is wrong, where, and what to do."""

    exit_status = 2

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class PeerError(DetextError):
    """Another task of the run failed, died or stalled."""

    def __init__(self, message: str, exit_status: int = 1) -> None:
        super().__init__(message)
        self.exit_status = exit_status


class Interrupted(KeyboardInterrupt):
    """A signal ended the run early. Like Ctrl-C itself, it passes through `except Exception`."""

    def __init__(self, signal_number: int, saved_step: int | None = None) -> None:
        saved = "" if saved_step is None else f" Step {saved_step:,} is saved."
        super().__init__(
            f"Stopped by {signal.Signals(signal_number).name}.{saved} --resume_training continues."
        )
        self.signal_number, self.exit_status = signal_number, 128 + signal_number
        self._saved_step = saved_step

    def __reduce__(self) -> tuple[type, tuple[int, int | None]]:
        return type(self), (self.signal_number, self._saved_step)


def redact(text: str) -> str:
    """Hides credentials in URLs, which a mistyped flag or a client's own message may quote."""
    text = re.sub(r"(?<=://)(?![^\s/@:]+:\d+/)[^\s/@:]+:[^\s@]+@", "***@", text)
    return re.sub(
        r"(?i)(?<=[?&])(delegation|[\w-]*(?:token|signature|credential))=[^\s&'\"]+", r"\1=***", text
    )


def suggest(word: str, known: Iterable[str], prefix: str = "") -> str:
    """Returns " Did you mean …?" with the nearest known word, or "" if none is near."""
    spellings = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower().strip(), spellings, n=1)
    return f" Did you mean {prefix}{spellings[nearest[0]]}?" if nearest else ""


def brief(value: object) -> str:
    """Returns the repr of a user's value, shortened to fit in a message."""
    return reprlib.repr(value)
