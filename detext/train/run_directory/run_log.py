"""What a run records as it goes: its two logs and its TensorBoard summaries."""

import contextlib
import logging
import time
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

from detext import storage
from detext.console import log, log_line
from detext.ingest.formats.tfrecord import framed
from detext.train.run_directory.directory import RunDirectory

# Pass as `extra` for lines that belong in eval_log.txt too.
EVALUATION = {"evaluation": True}


class RunLog(logging.Handler):
    """A log handler that writes a run's log files, and its TensorBoard summaries.

    It holds lines back until `open`, because an earlier run must stay untouched while this one is checked.
    """

    def __init__(self, run: RunDirectory) -> None:
        super().__init__()
        self._run = run
        self._held: list[logging.LogRecord] = []
        self._logs: dict[str, bool] = {}
        self._files: dict[str, storage.Appender] = {}
        self._events_name = f"events.out.tfevents.{time.time():.6f}.detext"

    @contextlib.contextmanager
    def listening(self) -> Iterator["RunLog"]:
        """Receives the log's lines within the block. An error that ends the block is logged to the files."""
        log.addHandler(self)
        try:
            yield self
        except BaseException as error:
            with contextlib.suppress(Exception):  # The first error is the one to report.
                log.error(str(error) or type(error).__name__, extra={"file_only": True})
                self._close_files()
            raise
        else:
            self._close_files()
        finally:
            log.removeHandler(self)

    def open(self, logs: Mapping[str, bool]) -> None:
        """Starts the log files, and writes the lines that were held back.

        `logs` maps each file's name to whether it takes every line, or only the evaluations.
        """
        self._logs = dict(logs)
        for name in logs:
            self._append(name, b"")
        for record in self._held:
            self.emit(record)
        self._held.clear()

    def emit(self, record: logging.LogRecord) -> None:
        if not self._logs:
            self._held.append(record)
        line = f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(record.created))} {log_line(record)}\n"
        for name, takes_all in self._logs.items():
            if takes_all or getattr(record, "evaluation", False):
                self._append(name, line.encode(errors="backslashreplace"))

    def flush(self) -> None:
        for file in list(self._files.values()):
            file.flush()

    def scalars(self, series: str, step: int, values: Mapping[str, Any]) -> None:
        """Writes the numbers among `values` to summaries/`series`, if this process keeps logs."""
        if not self._logs:
            return
        name = f"summaries/{series}/{self._events_name}"
        event = tf.compat.v1.Event(wall_time=time.time(), step=step)
        if name not in self._files:
            self._append(name, framed(tf.compat.v1.Event(file_version="brain.Event:2").SerializeToString()))
        for tag, value in values.items():
            if isinstance(value, float):
                event.summary.value.add(tag=tag, simple_value=value)
        self._append(name, framed(event.SerializeToString()))

    def _append(self, name: str, content: bytes) -> None:
        if name not in self._files:
            self._files[name] = storage.open_append(self._run.join(name))
        self._files[name].write(content)

    def _close_files(self) -> None:
        while self._files:
            self._files.popitem()[1].close()
