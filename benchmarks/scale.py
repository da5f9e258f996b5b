"""How time and memory grow with the rows, table, lists, columns and steps. The data is generated."""

import argparse
import gzip
import itertools
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import DETEXT, ROOT, measure_or_exit, report, train, write_lists
from benchmarks.trees import files_of
from detext.ingest.formats.row import MAX_COLUMNS

BRIEF = ["--num_eval_rounds=1", "--noreport", "--num_eval_steps=1", "--notrees"]

# Ten rows for each query, spread over the whole file.
_TABLE = """COPY (
    SELECT 'q' || q AS uid, 'query w' || q % 5000 || ' w' || q % 37 AS query, 'd' || i AS doc_id,
           'title of w' || hash(i) % 5000 || ' and w' || hash(i, 1) % 5000 || ' for sale' AS doc_title,
           round(hash(i, 2) % 10000 / 100, 2) AS price, (hash(i, 3) % 5 = 0)::INT AS label
    FROM (SELECT range AS i, range // 10 AS q FROM range({rows})) ORDER BY hash(i, 4)
) TO '{path}' (HEADER)"""


def conversion(folder: Path) -> dict[str, Any]:
    results: dict[str, Any] = {}
    for name, rows in {"1M": 10**6, "10M": 10**7}.items():
        table, records = folder / f"{name}.csv", folder / name
        # In a process of its own, because a child's peak memory starts at its parent's.
        generate = [sys.executable, "-c", "import duckdb, sys; duckdb.execute(sys.argv[1])"]
        subprocess.run(
            [*generate, _TABLE.format(rows=rows, path=table.name)],
            cwd=folder,
            check=True,
            capture_output=True,
        )
        columns = ["--doc_text_column_names=doc_title", "--dense_ftrs_column_names=price"]
        run = measure_or_exit(
            [*DETEXT, "convert", str(table), f"--output_dir={records}", *columns], str(folder)
        )
        files = [f"--train_file={records}", f"--dev_file={folder / '1M/part-00000.tfrecord'}"]
        training = train([*files, *columns, *BRIEF, "--num_train_steps=200"])[1]
        results[name] = {
            "rows_per_second": rows / run.seconds,
            "peak_gb": run.peak_gb,
            "training_peak_gb": training.peak_gb,
        }
    return results | {"time_ratio": 10 * results["1M"]["rows_per_second"] / results["10M"]["rows_per_second"]}


def generated(path: Path, lists: int, size: int, words: int = 20_000) -> list[str]:
    rng = np.random.default_rng(0)

    def text(length: int) -> str:
        return " ".join(f"w{word}" for word in rng.integers(words, size=length))

    rows = (
        {
            "query": text(4),
            "text": [text(10) for _ in range(size)],
            "label": rng.integers(5, size=size).tolist(),
        }
        for _ in range(lists)
    )
    write_lists(path, rows)
    return [f"--train_file={path}", f"--dev_file={path}", *BRIEF]


def table(folder: Path) -> dict[str, Any]:
    """Each text draws its words from the whole table."""
    rates = {}
    for rows in (20_000, 2_000_000):
        (folder / "vocab").write_text("".join(f"w{word}\n" for word in range(rows)))
        flags = [
            *generated(folder / "lists", 3000, 10, rows),
            f"--vocab_file={folder / 'vocab'}",
            "--emb_sim_func=inner",
        ]
        rates[rows] = train([*flags, "--num_train_steps=200"])[0]["train"]["lists_per_second"]
    return {"step_cost_ratio": rates[20_000] / rates[2_000_000]}


def long_lists(folder: Path) -> dict[str, Any]:
    """The default batches have about 2,000 documents either way."""
    results: dict[str, Any] = {}
    for size, loss in ((100, "softmax"), (1000, "softmax"), (1000, "pairwise"), (1000, "lambdarank")):
        flags = [
            *generated(folder / "lists", 20_000 // size, size),
            f"--ltr_loss_fn={loss}",
            "--notrees",
            "--num_train_steps=40",
        ]
        metrics, run = train(flags)
        results[f"{loss}_{size}"] = {
            "documents_per_second": metrics["train"]["lists_per_second"] * size,
            "peak_gb": run.peak_gb,
        }
    rates = [results[f"softmax_{size}"]["documents_per_second"] for size in (100, 1000)]
    return results | {"document_cost_ratio": rates[0] / rates[1]}


def prediction(folder: Path) -> dict[str, Any]:
    lists, model = folder / "lists.jsonl", folder / "model"
    train([*generated(lists, 10_000, 10), "--num_train_steps=20"], out_dir=model)
    results = {}
    for name, copies in {"100k": 1, "1M": 10}.items():
        unscored = folder / f"{name}.jsonl"
        with unscored.open("wb") as file:
            # Copy by copy, because a child's peak memory starts at its parent's.
            for _ in range(copies):
                file.write(lists.read_bytes())
        files = [f"--model_dir={model}", f"--input_file={unscored}", f"--output_file={folder / name}.csv"]
        run = measure_or_exit([*DETEXT, "predict", *files], str(folder))
        results[f"peak_gb_at_{name}"] = run.peak_gb
    return results


def columns(folder: Path) -> dict[str, Any]:
    """Whole runs of two steps on 200 rows, with the export and the report."""
    rng = np.random.default_rng(0)

    def cost(name: str, features: dict[str, Any], *flags: str) -> dict[str, float]:
        path = folder / name
        keys = {"uid": np.arange(200) // 10, "label": rng.integers(3, size=200)}
        table = pd.DataFrame(keys | features)
        table.to_csv(path, index=False) if path.suffix == ".csv" else table.to_parquet(path)
        run = train([f"--train_file={path}", "--num_train_steps=2", "--notrees", *flags])[1]
        return {"seconds": run.seconds, "peak_gb": run.peak_gb}

    def numbers(count: int) -> dict[str, Any]:
        return {f"x{index}": rng.normal(size=200).round(4) for index in range(count)}

    def texts(count: int) -> dict[str, Any]:
        words = np.char.add("w", rng.integers(300, size=(count, 200, 6)).astype(str))
        fields = {f"doc_{index}": list(map(" ".join, field)) for index, field in enumerate(words)}
        return {"query": [f"w{row // 10}" for row in range(200)], **fields}

    results: dict[str, Any] = {
        "one_column": cost("one.parquet", {"dense_features": list(rng.normal(size=(200, 1600)))}),
        **{f"columns_{count}": cost("many.csv", numbers(count)) for count in (1600, MAX_COLUMNS - 2)},
        **{f"text_fields_{count}": cost("texts.csv", texts(count)) for count in (1, 32)},
    }
    return results | {"time_ratio": results["columns_1600"]["seconds"] / results["one_column"]["seconds"]}


_WATCHED = """
import logging, resource
from detext.cli.main import train_main
from detext.console import log
class Watch(logging.Handler):
    def emit(self, record):
        print("peak", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, record.getMessage(), flush=True)
log.addHandler(Watch())
train_main()
"""


def many_steps(folder: Path) -> dict[str, Any]:
    flags = [
        f"--train_file={ROOT / 'data_samples/train.jsonl'}",
        "--num_train_steps=20000",
        "--train_batch_size=4",
        "--num_filters=16",
    ]
    output = train(flags, [sys.executable, "-c", _WATCHED])[1].output
    peaks = {step: int(kb) * 1024 / 1e9 for kb, step in re.findall(r"peak (\d+) Step ([\d,]+) dev", output)}
    return {f"peak_gb_at_{step}": peaks[step] for step in ("2,000", "10,000", "20,000")}


_COUNTING_TEXTS = """
from detext.cli.main import train_main
from detext.features.words import WordSplitter
def counted(splitter, texts, split=WordSplitter._words):
    words = split(splitter, texts)
    print("texts split:", len(words.texts), flush=True)
    return words
WordSplitter._words = counted
train_main()
"""


def judgments(folder: Path) -> dict[str, Any]:
    """The default run on movies, and with ten times the judgments on the same films.

    If each text is analysed once, the larger run splits one more text for each further query.
    """
    once, tenfold = (_on_copies_of_movies(copies, folder) for copies in (1, 10))
    more_texts, more_queries = (tenfold[key] - once[key] for key in ("texts_split", "queries"))
    return {"once": once, "tenfold": tenfold, "texts_split_for_each_further_query": more_texts / more_queries}


def _on_copies_of_movies(copies: int, folder: Path) -> dict[str, Any]:
    """Each further copy of a list has a key of its own, and one more word in its query."""
    files, queries, pairs = files_of("movies"), set(), 0
    for split in ("train", "dev", "test"):
        header, *lines = gzip.decompress(files[split].read_bytes()).decode().splitlines()
        files[split], pairs = folder / f"{split}-{copies}.tsv", pairs + copies * len(lines)
        with files[split].open("w") as file:
            print(header, file=file)
            for copy, line in itertools.product(range(copies), lines):
                key, query, rest = line.split("\t", 2)
                queries.add(query := query + f" copy{copy}" * bool(copy))
                print(f"{key}-{copy}", query, rest, sep="\t", file=file)
    # The report would add the texts that it makes up, by shuffling columns and to explain mistakes.
    flags = ["--noreport", *(f"--{name}_file={path}" for name, path in files.items())]
    with tempfile.TemporaryDirectory() as cache:  # No run may start from another's converted data.
        metrics, run = train(
            flags, ["env", f"DETEXT_CACHE_DIR={cache}", sys.executable, "-c", _COUNTING_TEXTS]
        )
    return {
        "pairs": pairs,
        "queries": len(queries),
        "texts_split": sum(map(int, re.findall(r"texts split: (\d+)", run.output))),
        "seconds": run.seconds,
        "peak_gb": run.peak_gb,
        "test_ndcg@10": metrics["test"]["ndcg@10"],
    }


def main() -> None:
    functions = conversion, table, long_lists, columns, prediction, many_steps, judgments
    parts = {part.__name__: part for part in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--json", help="also write the results to this file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        report({name: parts[name](Path(folder)) for name in options.only}, options.json)


if __name__ == "__main__":
    main()
