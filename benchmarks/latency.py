"""Times rank() for one WikiQA query with 100 documents, in turns for each way of serving."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import DETEXT, public_data, read_lists, report, train, write_lists
from benchmarks.quality import BI, CROSS
from detext import load_model

DOCUMENTS, CORPUS, WARM_UP = 100, 1000, 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100)
    parser.add_argument("--json", help="also write the results to this file")
    options = parser.parse_args()
    lists = read_lists(public_data("wikiqa", "dev.jsonl"))
    texts = list(dict.fromkeys(text for one in lists for text in one["doc_text"]))[:CORPUS]
    corpus = [{"doc_id": number, "doc_text": text} for number, text in enumerate(texts)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = [
            f"--train_file={public_data('wikiqa', 'train.jsonl')}",
            f"--dev_file={write_lists(folder / 'dev', lists[:8])}",
        ]
        for model, flags in {
            "cnn": "--notrees",
            "bi": BI,
            "cross": CROSS,
        }.items():  # Time does not depend on training.
            train([*data, *flags.split(), "--num_train_steps=0", "--noreport"], out_dir=folder / model)
        vectors = folder / "vectors.parquet"
        files = [f"--input_file={write_lists(folder / 'corpus', corpus)}", f"--output_file={vectors}"]
        subprocess.run([*DETEXT, "embed", f"--model_dir={folder / 'bi'}", *files], check=True)
        models = {
            "cnn": load_model(folder / "cnn"),
            "bi_whole": load_model(folder / "bi"),
            "bi_precomputed": load_model(folder / "bi", document_vectors_file=vectors),
            "cross": load_model(folder / "cross"),
            "two_pass": load_model(folder / "cross", first_pass_model_dir=folder / "cnn", rerank_top=10),
        }
    rng = np.random.default_rng(0)
    times: dict[str, list[float]] = {name: [] for name in models}
    for request in range(WARM_UP + options.requests):
        documents = [corpus[index] for index in rng.choice(len(corpus), DOCUMENTS, replace=False)]
        for name, loaded in models.items():
            start = time.perf_counter()
            loaded.rank(lists[request % len(lists)]["query"], documents)
            times[name].append((time.perf_counter() - start) * 1000)
    found = {
        name: {f"p{p}_ms": float(np.percentile(ms[WARM_UP:], p)) for p in (50, 99)}
        for name, ms in times.items()
    }
    report(
        {
            **found,
            "precomputed_times_faster": found["bi_whole"]["p50_ms"] / found["bi_precomputed"]["p50_ms"],
        },
        options.json,
    )


if __name__ == "__main__":
    main()
