"""Real checkpoints of each family: agreement with Hugging Face, other languages, and a large word table."""

import argparse
import gzip
import json
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import (
    DETEXT,
    ROOT,
    list_metric,
    measure_or_exit,
    peer_python,
    public_data,
    read_lists,
    report,
    splits,
    train,
    write_lists,
)
from detext import load_model
from detext.data.table import Table, strings_of
from detext.runtime import using_tensorflow

MPNET = "sentence-transformers/all-mpnet-base-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
CHECKPOINTS = ("FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base", "answerdotai/ModernBERT-base")
LANGUAGES = ("en", "de", "zh", "ar")
# An article's questions share their sentences, and a batch encodes each sentence once.
XQUAD_FLAGS = ("--max_list_size=8", "--test_batch_size=64")


def flags_for(model: str, *more: str) -> list[str]:
    return ["--ftr_ext=bert", f"--bert_hub_url={model}", "--noreport", "--random_seed=1", *more]


def theirs(work: str, model: str, given: Any, folder: Path) -> Any:
    files = [folder / "input.json", folder / "output.npz"]
    files[0].write_text(json.dumps(given))
    argv = [peer_python("torch"), "reference_outputs.py", work, model, *map(str, files)]
    measure_or_exit(argv, str(ROOT / "benchmarks/peers"))
    return dict(np.load(files[1]))


def judged(split: str) -> list[dict[str, Any]]:
    return [one for one in read_lists(public_data("wikiqa", f"{split}.jsonl")) if any(one["label"])]


def brief_run(model: str, steps: int, folder: Path, *more: str) -> Path:
    """A run of this many steps on a few WikiQA lists."""
    data = write_lists(folder / "few.jsonl", judged("dev")[:16])
    files = [
        f"--train_file={data}",
        f"--dev_file={data}",
        f"--num_train_steps={steps}",
        "--num_eval_rounds=1",
    ]
    train(flags_for(model, *files, *more), out_dir=folder / "run")
    return folder / "run"


def our_scores(run: Path, lists: list[dict[str, Any]]) -> np.ndarray:
    return np.array([row["score"] for row in load_model(run).predict(lists)])


def agreement(folder: Path) -> dict[str, Any]:
    """Token ids and hidden states, on sentences in four languages and on a text that is cut."""
    with using_tensorflow():
        from detext.export.stored import load_scorer
        from detext.model.layers import Dropout
        from detext.pipeline.tensors import fields_of

    texts = []
    for language in LANGUAGES:
        with gzip.open(public_data("xquad", language, "dev.jsonl.gz")) as file:
            texts += json.loads(next(file))["doc_text"][:8]
    texts, found = [*texts, " ".join(texts)], {}
    for model in (*CHECKPOINTS, MPNET, MULTILINGUAL):
        scorer, expected = (
            load_scorer(str(brief_run(model, 0, folder, "--max_len=256"))),  # Where the peer cuts.
            theirs("states", model, texts, folder),
        )
        queries = Table(len(texts), {"query": strings_of([text.encode() for text in texts])})
        fields = fields_of(scorer.featurizer.query_fields(queries, np.arange(len(texts))))
        ids = fields.tokens["query"].take(fields.places["query"])
        assert scorer.model.deep
        [encoded] = scorer.model.deep.encoder([ids], dropout=Dropout())
        found[model] = {
            "same_ids": np.array_equal(ids.values, expected["ids"]),
            "state_error": float(np.abs(encoded.tokens.values - expected["states"]).max()),
            "largest_state": float(np.abs(expected["states"]).max()),
        }
    return found


def untrained(folder: Path) -> dict[str, Any]:
    """WikiQA's test MAP beside sentence-transformers'."""
    lists, found = judged("test"), {}
    for model in (MPNET, MULTILINGUAL):
        ours, peer = our_scores(brief_run(model, 0, folder), lists), theirs("scores", model, lists, folder)
        found[model] = {
            "ours": list_metric("map", lists, ours),
            "theirs": list_metric("map", lists, peer["scores"]),
            "median_cosine_error": float(np.median(np.abs(ours / 20 - peer["scores"]))),
        }
    return found


def round_trip(folder: Path) -> dict[str, Any]:
    """Fine-tuned models in sentence-transformers, on 60 test lists."""
    lists, found = judged("test")[:60], {}
    for number, model in enumerate((RERANKER, MULTILINGUAL)):
        run, target = brief_run(model, 8, folder, "--train_batch_size=2"), folder / f"export{number}"
        words = ["export", f"--model_dir={run}", "--format=huggingface", f"--output_dir={target}"]
        scale = re.search(r"score is (\S+) ×", measure_or_exit([*DETEXT, *words], str(folder)).output)
        ours = our_scores(run, lists)
        peer = theirs("scores", str(target), lists, folder)["scores"] * (float(scale[1]) if scale else 1)
        owners = np.repeat(np.arange(len(lists)), [len(one["label"]) for one in lists])
        found[model] = {
            "score_error": float(np.abs(ours - peer).max()),
            "same_order": np.array_equal(np.lexsort((ours, owners)), np.lexsort((peer, owners))),
        }
    return found


def languages(folder: Path) -> dict[str, Any]:
    """XQuAD's test nDCG@10 in each language: untrained, trained on English, and trained on that language."""

    def on_each(run: Path) -> dict[str, Any]:
        model = load_model(run)
        tests = {language: public_data("xquad", language, "test.jsonl.gz") for language in LANGUAGES}
        return {language: model.evaluate(file).metrics["ndcg@10"] for language, file in tests.items()}

    def trained(language: str, *more: str) -> dict[str, Any]:
        files = splits(public_data("xquad", language), ".jsonl.gz")
        return train(flags_for(MULTILINGUAL, *files, *XQUAD_FLAGS, *more), out_dir=folder / "run")[0]

    found = {"untrained": on_each(brief_run(MULTILINGUAL, 0, folder, *XQUAD_FLAGS))}
    trained("en")
    found["english"] = on_each(folder / "run")
    found["own"] = {
        one: trained(one, "--emb_sim_func=inner,lexical")["test"]["ndcg@10"] for one in LANGUAGES[1:]
    }
    return found


def large_table(folder: Path) -> dict[str, Any]:
    """The same twelve layers under 250,000 word embeddings and under 30,000."""
    from detext.train.run_directory.directory import RunDirectory

    found = {}
    for model in (MULTILINGUAL, "sentence-transformers/all-MiniLM-L12-v2"):
        run = RunDirectory(str(brief_run(model, 12, folder, "--train_batch_size=2")))
        checkpoint, start = run.checkpoints.load(12), time.perf_counter()
        run.checkpoints.save(checkpoint._replace(step=13))
        found[model] = {
            "checkpoint_seconds": time.perf_counter() - start,
            "checkpoint_mb": Path(run.join("checkpoints/step-13/weights.safetensors")).stat().st_size / 1e6,
            "lists_per_second": checkpoint.metadata["lists_per_second"],
        }
    return found


def main() -> None:
    parts = {part.__name__: part for part in (agreement, untrained, round_trip, languages, large_table)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--json", help="also write the results to this file")
    options, results = parser.parse_args(), {}
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            results[name] = parts[name](Path(folder))
        print(f"{name}: {results[name]}", file=sys.stderr)
    report(results, options.json)


if __name__ == "__main__":
    main()
