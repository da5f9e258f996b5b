"""Runs an export's graphs in ONNX Runtime. Each run takes one thread, and a pool spreads runs over the cores.

That beats the runtime's own threads, which split every op and wait for each other after it.
"""

from collections.abc import Mapping

import numpy as np
import onnxruntime

from detext.spec.onnx_folder import arrays_in, graph_file, weights_file

_FATAL_ONLY = 4  # Errors reach the caller as exceptions.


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
