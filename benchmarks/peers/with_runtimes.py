"""Scores the cross-encoder from raw text with a stock runtime. It runs in the peers' own environment.

    python with_runtimes.py calibrate FOLDER LISTS_FILE
    python with_runtimes.py WAY FOLDER WARM_UP_FILE TIMED_FILE OUTPUT_FILE

FOLDER is from export_onnx.py, and `calibrate` adds NNCF's int8 model to it. The output is JSON, with the
pairs a second and the scores for each batch size.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

MAX_LENGTH, BATCH_SIZES = 256, (1, 4, 16)
# One for each core that the benchmark allows. By default, the runtimes would leave hyper-threads idle.
THREADS = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
_FIELDS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}

Lists = list[dict[str, Any]]
Pairs = list[tuple[str, str]]
Inputs = dict[str, np.ndarray]
Runtime = Callable[[Inputs], np.ndarray]


def pairs_of(lists: Lists) -> Pairs:
    return [(one["query"], text) for one in lists for text in one["doc_text"]]


def tokenizer_in(folder: Path) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_LENGTH)
    return tokenizer


def batches(tokenizer: Tokenizer, pairs: Pairs, size: int) -> Iterator[tuple[np.ndarray, Inputs]]:
    """Yields each batch's places among the pairs, and its inputs. Sorting by length spares padding."""
    encoded = tokenizer.encode_batch_fast(pairs)
    order = np.argsort(list(map(len, encoded)))
    for places in np.split(order, range(size, len(order), size)):
        rows = [encoded[place] for place in places]
        for row in rows:
            row.pad(len(rows[-1]))
        yield (
            places,
            {name: np.array([getattr(row, field) for row in rows]) for name, field in _FIELDS.items()},
        )


def in_batches(runtime: Runtime, tokenizer: Tokenizer, pairs: Pairs, size: int) -> np.ndarray:
    scores = np.zeros(len(pairs))
    for places, inputs in batches(tokenizer, pairs, size):
        scores[places] = runtime(inputs)[:, 0]
    return scores


def onnx_runtime(path: Path) -> Runtime:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(path, options)
    return lambda inputs: session.run(None, inputs)[0]


def open_vino(path: Path) -> Runtime:
    """On a CPU without bfloat16, OpenVINO falls back to float32."""
    import openvino

    core = openvino.Core()
    settings = {"INFERENCE_NUM_THREADS": THREADS, "ENABLE_HYPER_THREADING": True}
    hints = {"INFERENCE_PRECISION_HINT": "bf16", "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(path, "CPU", settings | hints).create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True)[0]


WAYS = {
    "onnxruntime_float32": (onnx_runtime, "float32.onnx"),
    "onnxruntime_int8": (onnx_runtime, "float32_quantized.onnx"),
    "onnxruntime_optimized_int8": (onnx_runtime, "optimized_quantized.onnx"),
    "openvino_bfloat16": (open_vino, "float32.onnx"),
    "openvino_nncf_int8": (open_vino, "nncf.xml"),
}


def calibrate(folder: Path, lists_file: str) -> None:
    """Quantizes with NNCF's recipe for transformers, on the ranges that these lists give."""
    import nncf
    import openvino

    samples = [inputs for _, inputs in batches(tokenizer_in(folder), _read_pairs(lists_file), 1)]
    model = nncf.quantize(
        openvino.Core().read_model(folder / "float32.onnx"),
        nncf.Dataset(samples),
        model_type=nncf.ModelType.TRANSFORMER,
        subset_size=len(samples),
    )
    openvino.save_model(model, folder / "nncf.xml", compress_to_fp16=False)


def measure(way: str, folder: Path, warm_up_file: str, timed_file: str, output_file: str) -> None:
    load, name = WAYS[way]
    runtime, pairs, results = load(folder / name), _read_pairs(timed_file), {}
    for size in BATCH_SIZES:
        tokenizer = tokenizer_in(folder)
        in_batches(runtime, tokenizer, _read_pairs(warm_up_file), size)
        start = time.perf_counter()
        scores = in_batches(runtime, tokenizer, pairs, size)
        results[size] = {"rate": len(pairs) / (time.perf_counter() - start), "scores": scores.tolist()}
    Path(output_file).write_text(json.dumps(results))


def _read_pairs(file: str) -> Pairs:
    return pairs_of([json.loads(line) for line in Path(file).read_text().splitlines()])


if __name__ == "__main__":
    work, folder, *files = sys.argv[1:]
    if work == "calibrate":
        calibrate(Path(folder), *files)
    else:
        measure(work, Path(folder), *files)
