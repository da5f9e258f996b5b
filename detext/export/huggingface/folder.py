"""The export format "huggingface"."""

from detext.console import log
from detext.export.huggingface.card import model_card, score_rule
from detext.export.huggingface.layout import Files, folded, model_files
from detext.export.huggingface.obstacles import refuse_unless_it_fits
from detext.export.stored import ExportRequest


def huggingface_files(request: ExportRequest) -> Files:
    """Returns the files of the folder by path, in the order in which to write them."""
    stored, metrics = request.stored, request.metrics
    refuse_unless_it_fits(stored.spec, stored.path)
    model = folded(stored.spec, stored.weights)
    loader = "CrossEncoder" if model.is_cross else "SentenceTransformer"
    log.info(f"The model is for sentence-transformers' {loader}. {score_rule(model)}")
    if not metrics:
        log.warning(f"No metrics.json of this model lies beside {stored.path}, so the card has no metrics.")
    return {"README.md": model_card(model, metrics).encode(), **model_files(model)}
