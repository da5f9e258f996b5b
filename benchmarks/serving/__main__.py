"""Measures the ONNX export, the server and the light install, each beside its peer."""

import argparse
import os
import signal
import sys
import tempfile
from pathlib import Path

from benchmarks.common import report
from benchmarks.serving import catalogue, footprint, latency, overload, scoring, throughput
from benchmarks.serving.bench import Bench

KEYS = {
    "int8_score": scoring.run,
    "http": throughput.run,
    "footprint": footprint.run,
    "latency": latency.run,
    "keys": catalogue.keys,
    "start": catalogue.start,
    "overload": overload.run,
}
CORES = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = [key for key in KEYS if key != "overload"]
    parser.add_argument("--only", nargs="+", choices=KEYS, default=usual, help="by default, all but overload")
    parser.add_argument("--rounds", type=int, default=3, help="how many turns each side has")
    parser.add_argument("--minutes", type=float, default=10, help="how long the overload lasts")
    parser.add_argument("--products", type=int, default=10**6, help="the size of the catalogue for start")
    parser.add_argument("--quick", action="store_true", help="do a tenth of the work, to try the benchmark")
    parser.add_argument(
        "--keep", type=Path, help="a folder that keeps the trained runs and the peers' models"
    )
    parser.add_argument("--json", help="also write the results to this file")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers end too.
    if sys.platform == "linux":  # Every side inherits this, so none has more cores than another.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        kept = (options.keep or Path(folder)).resolve()
        kept.mkdir(parents=True, exist_ok=True)
        bench = Bench(Path(folder), kept, options.rounds, options.minutes, options.products, options.quick)
        for key in options.only:
            results[key] = KEYS[key](bench)
            print(key, results[key], file=sys.stderr)
    report(results, options.json)
    if problems := results.get("overload", {}).get("problems"):
        sys.exit(" ".join(problems))


if __name__ == "__main__":
    main()
