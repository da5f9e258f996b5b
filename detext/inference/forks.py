"""Refuses work in a forked process. TensorFlow's threads do not survive a fork, so it would wait for ever."""

import os

from detext.errors import DetextError

_running_in: int | None = None  # The process in which TensorFlow has started its threads.


def note_running() -> None:
    """Records that TensorFlow has run in this process."""
    global _running_in
    _running_in = os.getpid()


def is_forked() -> bool:
    """Whether this process was forked from one in which TensorFlow had run."""
    return _running_in not in (None, os.getpid())


def refuse_if_forked() -> None:
    if is_forked():
        raise DetextError(
            "This process was forked after a model was loaded or trained, and TensorFlow cannot run in it. "
            'Start processes with multiprocessing.get_context("spawn"), or use threads.'
        )
