"""Records the steps of --profile_steps as a trace for TensorBoard's profile plugin."""

import contextlib
import os
from collections.abc import Iterator

import tensorflow as tf

from detext import storage
from detext.console import log
from detext.train.run_directory.directory import RunDirectory


class Profiler(contextlib.ExitStack):
    """Traces from the first of `steps` to the second, or to the end of the run if that comes sooner."""

    def __init__(self, steps: list[int], run: RunDirectory) -> None:
        super().__init__()
        self._steps, self._folder = (
            range(steps[0], steps[1] + 1) if steps else range(0),
            run.join("summaries/train"),
        )
        self._is_tracing = False

    @contextlib.contextmanager
    def step(self, number: int) -> Iterator[None]:
        """Wraps the training step `number`, and starts or ends the trace when that is due."""
        if number in self._steps and not self._is_tracing:
            self._is_tracing = True
            self.enter_context(self._tracing())
        with tf.profiler.experimental.Trace("train", step_num=number, _r=1):
            yield
        if number + 1 == self._steps.stop:
            self.close()

    @contextlib.contextmanager
    def _tracing(self) -> Iterator[None]:
        with storage.scratch_folder() as staging:  # TensorFlow writes only to local disks.
            with tf.profiler.experimental.Profile(staging):
                yield
            for file in storage.walk(os.path.join(staging, "plugins")):
                name = os.path.relpath(file.path, staging)
                storage.write_bytes(storage.join(self._folder, name), storage.read_bytes(file.path))
        log.info(f"Wrote a trace to {self._folder}. TensorBoard shows it, with the package xprof installed.")
