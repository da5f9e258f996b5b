"""Runs an export's graphs in ONNX Runtime. Each run takes one thread, and a pool spreads runs over the cores.

That beats the runtime's own threads, which split every op and wait for each other after it.
"""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

import numpy as np
import onnxruntime

from detext import cores
from detext.spec.onnx_folder import arrays_in, graph_file, weights_file

Item = TypeVar("Item")
Result = TypeVar("Result")

_FATAL_ONLY = 4  # Errors reach the caller as exceptions.
_RUNS_IN_TURN = 32  # For each core. After so many of one caller's runs, the others' get their turn.


class Session:
    """One graph. It is built from the files' content, so they may be replaced while it serves."""

    def __init__(self, files: Mapping[str, bytes], name: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, _FATAL_ONLY
        options.enable_mem_pattern = False  # It would keep a plan for every shape that it has seen.
        arrays = arrays_in(files[weights_file(name)])
        # The session reads them where they are, so they must outlive it.
        self._weights = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array, _ in arrays.values()]
        if arrays:
            options.add_external_initializers(list(arrays), self._weights)
        self._session = onnxruntime.InferenceSession(
            files[graph_file(name)], options, ["CPUExecutionProvider"]
        )
        self.shapes = {one.name: one.shape for one in self._session.get_inputs()}

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """Returns the graph's outputs. It takes those of the `inputs` that it has."""
        return list(self._session.run(None, {name: inputs[name] for name in self.shapes}))


def on_all_cores(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Maps the function on the threads that all models share: one for each core that the process may use."""
    if len(items) == 1:
        return [function(items[0])]
    pool, size = _pool_of(os.getpid())  # A fork keeps no threads.
    turns = (items[start : start + size] for start in range(0, len(items), size))
    return [result for turn in turns for result in _results([pool.submit(function, item) for item in turn])]


def _results(futures: list[Future[Result]]) -> list[Result]:
    try:
        wait(futures)  # Waking for each result would take a core from the work.
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


@functools.lru_cache(1)
def _pool_of(process: int) -> tuple[ThreadPoolExecutor, int]:
    """Returns the pool, and the number of runs in a turn."""
    threads = cores.usable()
    return ThreadPoolExecutor(threads, "detext-encoder"), threads * _RUNS_IN_TURN
