"""The model card. It names no path, column or text of the run's data, since cards get published."""

import json
from collections.abc import Mapping
from typing import Any

from detext import storage
from detext.export.huggingface.layout import Folded
from detext.pretrained.hub import is_model_name
from detext.registry import MODEL_FAMILIES
from detext.version import VERSION

_SIMILARITIES = {
    "cosine": "cosine",
    "dot": "dot product",
    "euclidean": "negative Euclidean distance",
    "manhattan": "negative Manhattan distance",
}
_CROSS_USE = """from sentence_transformers import CrossEncoder

model = CrossEncoder("path/to/this/folder")
print(model.rank("a query", ["a document", "another document"]))"""
_BI_USE = """from sentence_transformers import SentenceTransformer

model = SentenceTransformer("path/to/this/folder")
documents = model.encode_document(["a document", "another document"])
print(model.similarity(model.encode_query(["a query"]), documents))"""


def model_card(model: Folded, metrics: Mapping[str, Any]) -> str:
    """Returns README.md. `metrics` is the content of the run's metrics.json, or empty."""
    args, kind = model.spec.args, "cross-encoder" if model.is_cross else "bi-encoder"
    base = (
        args.bert_hub_url
        if is_model_name(args.bert_hub_url) and not storage.exists(args.bert_hub_url)
        else ""
    )
    header = {
        "library_name": "sentence-transformers",
        "pipeline_tag": "text-ranking" if model.is_cross else "sentence-similarity",
        "tags": ["detext", kind],
        **({"base_model": base} if base else {}),
    }
    prefixes = " Its prefixes are stored as prompts, which the calls below apply."
    parts = [
        "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in header.items()), "---"]),
        f"# {MODEL_FAMILIES[model.shape.family].title} {kind}",
        f"A ranker with {model.shape.layers} layers, trained with DeText {VERSION}"
        + f" from `{base}`" * bool(base)
        + f". It reads up to {args.max_len} tokens. {score_rule(model)}"
        + prefixes * bool(args.query_prefix or args.doc_prefix),
        f"```python\n{_CROSS_USE if model.is_cross else _BI_USE}\n```",
        "## Metrics",
        _metric_table(metrics) if metrics else "The run's metrics were not at hand.",
    ]
    return "\n\n".join(parts) + "\n"


def score_rule(model: Folded) -> str:
    """Returns a sentence on how the model's outputs relate to DeText's scores."""
    if model.is_cross:
        return "Its scores are DeText's."
    offset = f" {model.offset:+.7g}" * bool(model.offset)
    return f"DeText's score is {model.scale:.8g} × the {_SIMILARITIES[model.shape.similarity]}{offset}."


def _metric_table(metrics: Mapping[str, Any]) -> str:
    splits = [split for split in ("dev", "test") if metrics[split]]
    rows = [["Metric", *splits], ["---"] * (1 + len(splits))]
    for name in metrics["dev"]:
        values = (metrics[split][name] for split in splits)
        rows.append([name, *("-" if value is None else f"{value:.4f}" for value in values)])
    counts = (metrics["lists"][split] for split in splits)
    rows.append(["Queries", *(f"{one['total'] - one['left_out']:,}" for one in counts)])
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"{table}\n\nDev chose this checkpoint, at step {metrics['best_step']:,}."
