"""The one place where what an earlier release stored is brought up to date.

Every reader of a stored file passes its content through `upgrade`, and then reads only the current
format. docs/architecture.md says how to change a format.
"""

from collections.abc import Callable
from typing import Any, Literal

from detext.errors import DetextError

FORMAT_VERSION = 6
_FORMATS = (1, 5, FORMAT_VERSION)  # Those between were never released.

Kind = Literal["model", "weights", "manifest", "evidence", "vectors", "study", "onnx"]
Content = dict[str, Any]


def _model_1_to_5(model: Content) -> Content:
    """Format 5 added ways to make features. A model of format 1 keeps those that it was trained with."""
    known = model["vocabularies"]
    corpus = known["corpus"] | {"by_column": {}}
    return model | {
        "vocabularies": known | {"corpus": corpus, "trigrams": None, "categories": {}},
        "dense_scale": model["dense_scale"] and model["dense_scale"] | {"kind": "standard"},
        "bert": model["bert"] and _transformer_1_to_5(model["bert"]),
        "precise": [],
        "feature_version": 1,
        **dict.fromkeys(("filled", "history", "calibration", "profile")),
    }


def _transformer_1_to_5(old: Content) -> Content:
    """Format 5 added families other than BERT and DistilBERT, and any layers after the pooling."""
    pooler = {"name": "pooler", "kind": "dense", "width": old["width"], "has_bias": True, "epsilon": 1e-5}
    has_pooler = old["pooling"] in ("tanh", "relu")
    return old | {
        "family": "bert" if old["sides"] else "distilbert",
        "padding_id": None,
        "pooling": ["cls" if has_pooler else old["pooling"]],
        "stages": [pooler | {"activation": old["pooling"]}] if has_pooler else [],
        **{key: [] for key in ("rotary_bases", "windows", "unpooled")},
        **dict.fromkeys(("has_relative_bias", "norms_first", "is_gated"), False),
        **dict.fromkeys(("has_attention_bias", "has_inner_bias", "has_norm_bias"), True),
    }


def _model_5_to_6(model: Content) -> Content:
    """Format 6 added facts of the training data, and more of a pretrained model's settings."""
    lengths = {"query_length": 0, "document_length": 0}
    settings = lengths | {"similarity": "cosine", "keeps_end": False, "source_config": {}}
    return model | {
        "bert": model["bert"] and model["bert"] | settings,
        "trains_briefly": all(map(model["args"].get, ("all_columns", "trees", "doc_text_column_names"))),
        "joined": None,
        "learned": None,
        "outcomes": {},
        "grades": [],
    }


def _manifest_5_to_6(manifest: Content) -> Content:
    """Until format 6, a fold of clicks had its corrected metrics under the plain names."""
    match manifest:
        case {"recipe": dict(flags), "metrics": dict(metrics)} if (
            flags["position_column_name"] or flags["propensity_column_name"]
        ):
            plain = ("auc", "teacher_agreement")
            renamed = {name if name in plain else f"corrected_{name}": one for name, one in metrics.items()}
            return manifest | {"metrics": renamed}
    return manifest


def _evidence_5_to_6(evidence: Content) -> Content:
    """Format 6 stores each document once, and more facts of the lists."""
    rows = list(range(len(evidence["documents"])))
    return evidence | {"document_rows": rows, "floor": 0.0, "is_mined": False, "outcomes": {}, "queries": []}


# For each (kind, version): a function that turns content of that version into the next format's.
MIGRATIONS: dict[tuple[Kind, int], Callable[[Content], Content]] = {
    ("model", 1): _model_1_to_5,
    ("model", 5): _model_5_to_6,
    ("manifest", 5): _manifest_5_to_6,
    ("evidence", 1): lambda evidence: evidence | {"parts": [], "reliability": None, "explanations": []},
    ("evidence", 5): _evidence_5_to_6,
}

# For each flag that format 1 did not have: the value that makes a model stored without it behave as it did.
# That is often not the flag's default.
ADDED_FLAGS: dict[str, Any] = {
    "all_columns": False,
    "ignore_column_names": [],
    "column_roles": [],
    "trees": False,
    "num_bert_layers": None,
    "query_prefix": "",
    "doc_prefix": "",
    "init_from": "",
    "num_folds": 0,
    "time_column_name": "",
}


def stamped(content: Content) -> Content:
    """Returns `content` with the current format version as its first field."""
    return {"format_version": FORMAT_VERSION, **content}


def upgrade(kind: Kind, content: Content, origin: str, version: int | None = None) -> Content:
    """Returns `content` in the current format, and refuses content from a later release.

    `origin` names the file in the error. `version` is for content without a stamp, such as weights.
    """
    version = content["format_version"] if version is None else version
    if version > FORMAT_VERSION:
        raise DetextError(f"{origin} was written by a later release of DeText. Upgrade to read it.")
    if version not in _FORMATS:
        raise DetextError(f"{origin} has format {version}, which no release of DeText wrote. Write it anew.")
    for earlier in _FORMATS[_FORMATS.index(version) : -1]:
        if migrate := MIGRATIONS.get((kind, earlier)):
            content = migrate(content)
    return content
