"""Times rank() with whichever detext it imports. Usage: timed_rank.py MODEL_DIR REQUESTS OUTPUT"""

import json
import sys
import time
from pathlib import Path

from detext import load_model


def main(model_dir: str, requests: str, output: str) -> None:
    model, seconds = load_model(model_dir), []
    for request in map(json.loads, Path(requests).read_text().splitlines()):
        start = time.perf_counter()
        model.rank(**request)
        seconds.append(time.perf_counter() - start)
    Path(output).write_text(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
