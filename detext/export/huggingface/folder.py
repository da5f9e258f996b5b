"""The export format "huggingface"."""

from collections.abc import Mapping
from typing import Any

from detext.console import log
from detext.export.huggingface.card import model_card, score_rule
from detext.export.huggingface.layout import Files, folded, model_files
from detext.export.huggingface.obstacles import refuse_unless_it_fits
from detext.export.saved_model import Stored


def huggingface_files(stored: Stored, metrics: Mapping[str, Any]) -> Files:
    """Returns the files of the folder by path, in the order in which to write them."""
    refuse_unless_it_fits(stored.spec, stored.path)
    model = folded(stored.spec, stored.weights)
    loader = "CrossEncoder" if model.is_cross else "SentenceTransformer"
    log.info(f"The model is for sentence-transformers' {loader}. {score_rule(model)}")
    return {"README.md": model_card(model, metrics).encode(), **model_files(model)}
