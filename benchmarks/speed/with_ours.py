"""The parts that need TensorFlow. Each runs in a process of its own, and prints one JSON line."""

import json
import subprocess
import sys
import time
from typing import Any

from detext import load_model
from detext.runtime import own_process, using_tensorflow


def score(model_dir: str, precision: str, file: str) -> dict[str, Any]:
    """The better of two passes, as the peers get the better of two batch sizes."""
    model, rates = load_model(model_dir, precision=precision), []
    with open(file) as lines:
        lists = [json.loads(line) for line in lines]
    list(model.predict(lists[:3]))
    for start_at in (1, 0):  # Other borders between the batches, so that no pass repeats the other's shapes.
        start = time.perf_counter()
        scores = [row["score"] for row in model.predict(lists[start_at:])]
        rates.append(len(scores) / (time.perf_counter() - start))
    return {"rate": max(rates), "scores": scores}


def machine() -> dict[str, Any]:
    """GFLOP/s of a large product, in each precision that the processor has."""
    with using_tensorflow():
        import tensorflow as tf

        from detext.model.encoders.precision import has_bfloat16

    results = {}
    for kind in (tf.float32, tf.bfloat16)[: 1 + has_bfloat16()]:
        left, right, times = tf.ones([4096, 1024], kind), tf.ones([1024, 2048], kind), []
        for _ in range(20):
            start = time.perf_counter()
            tf.matmul(left, right)
            times.append(time.perf_counter() - start)
        results[kind.name] = 2 * 4096 * 1024 * 2048 / min(times) / 1e9
    return results


def in_new_process(*words: str) -> dict[str, Any]:
    """Runs a part in a new process, since a child's peak memory starts at its parent's."""
    return dict(json.loads(subprocess.check_output([sys.executable, __file__, *words])))


if __name__ == "__main__":
    own_process()
    name, *arguments = sys.argv[1:]
    print(json.dumps(score(*arguments) if name == "score" else machine()))
