"""The tables of interchangeable parts. Adding a part takes its own code and one line here.

A table maps the name that users type to the place where the part is defined, and imports it on first
use. So the flags can offer these names as their choices without loading TensorFlow.
"""

import pkgutil
from collections.abc import Iterator, Mapping
from typing import Any


class Registry(Mapping[str, Any]):
    """A read-only mapping whose values are given as "module:attribute", relative to `detext`."""

    def __init__(self, **locations: str) -> None:
        self._locations = locations

    def __getitem__(self, name: str) -> Any:
        return pkgutil.resolve_name(f"detext.{self._locations[name]}")

    def __contains__(self, name: object) -> bool:
        return name in self._locations  # Mapping's own test would import the part.

    def __iter__(self) -> Iterator[str]:
        return iter(self._locations)

    def __len__(self) -> int:
        return len(self._locations)


# --input_format. Each is a `Format`. A file of unknown format is tried against them in this order.
FORMATS = Registry(
    elwc="ingest.formats.tfrecord:EXAMPLE_LISTS",
    tfrecord="ingest.formats.tfrecord:EXAMPLES",
    parquet="ingest.formats.parquet:PARQUET",
    xlsx="ingest.formats.spreadsheet:XLSX",
    jsonl="ingest.formats.json_text:LINES",
    json="ingest.formats.json_text:ARRAY",
    svmlight="ingest.formats.svmlight:SVMLIGHT",
    qrels="ingest.formats.trec:QRELS",
    run="ingest.formats.trec:RUN",
    csv="ingest.formats.delimited:CSV",
    tsv="ingest.formats.delimited:TSV",
    triples="ingest.formats.delimited:TRIPLES",
)

# By the model_type in a Hugging Face config.json. Each is a `Family`.
MODEL_FAMILIES = Registry(
    bert="pretrained.families.bert:BERT",
    distilbert="pretrained.families.distilbert:DISTILBERT",
    roberta="pretrained.families.roberta:ROBERTA",
    mpnet="pretrained.families.mpnet:MPNET",
    modernbert="pretrained.families.modernbert:MODERNBERT",
    **{"xlm-roberta": "pretrained.families.xlm_roberta:XLM_ROBERTA"},
)

# --format of detext export. Each turns an `ExportRequest` into files.
EXPORT_FORMATS = Registry(
    onnx="train.onnx_export:checked_files",
    huggingface="export.huggingface.folder:huggingface_files",
)

# --ftr_ext. Each is an `Encoder`.
ENCODERS = Registry(
    cnn="model.encoders.cnn:Cnn",
    lstm="model.encoders.lstm:Lstm",
    bert="model.encoders.bert:Bert",
)

# --emb_sim_func, which also takes lexical: that has no weights, so the featurizer computes it.
INTERACTIONS = Registry(
    inner="model.interactions:inner",
    hadamard="model.interactions:hadamard",
    concat="model.interactions:concat",
    diff="model.interactions:diff",
    maxsim="model.interactions:maxsim",
    knrm="model.interactions:knrm",
)

# The same parts in an ONNX graph. A model that has a part without a line here cannot be exported to ONNX.
ONNX_ENCODERS = Registry(
    cnn="export.onnx.encoders:cnn",
    lstm="export.onnx.encoders:lstm",
    bert="export.onnx.transformer:transformer",
)
ONNX_INTERACTIONS = Registry(
    inner="export.onnx.interactions:inner",
    hadamard="export.onnx.interactions:hadamard",
    concat="export.onnx.interactions:concat",
    diff="export.onnx.interactions:diff",
    maxsim="export.onnx.interactions:maxsim",
    knrm="export.onnx.interactions:knrm",
)

# --ltr_loss_fn
RANKING_LOSSES = Registry(
    softmax="objectives.ranking_losses:softmax",
    pairwise="objectives.ranking_losses:pairwise",
    pointwise="objectives.ranking_losses:pointwise",
    hinge="objectives.ranking_losses:hinge",
    lambdarank="objectives.ranking_losses:lambdarank",
    approx_ndcg="objectives.ranking_losses:approx_ndcg",
    listmle="objectives.ranking_losses:listmle",
)

# --teacher_loss
TEACHER_LOSSES = Registry(
    kl="objectives.teacher_losses:kl",
    margin_mse="objectives.teacher_losses:margin_mse",
)

# --pmetric and --all_metrics of a ranker. Each has a value for each list, and takes a cut-off.
RANKING_METRICS = Registry(
    ndcg="objectives.ranking_metrics:ndcg",
    traditional_ndcg="objectives.ranking_metrics:traditional_ndcg",
    map="objectives.ranking_metrics:average_precision",
    mrr="objectives.ranking_metrics:mrr",
    precision="objectives.ranking_metrics:precision",
    recall="objectives.ranking_metrics:recall",
    li_mrr="objectives.ranking_metrics:li_mrr",
)

# --pmetric and --all_metrics of a classifier.
CLASS_METRICS = Registry(
    accuracy="objectives.class_metrics:accuracy",
    auc="objectives.class_metrics:auc",
    precision="objectives.class_metrics:precision",
    recall="objectives.class_metrics:recall",
    f1="objectives.class_metrics:f1",
    macro_f1="objectives.class_metrics:macro_f1",
    confusion_matrix="objectives.class_metrics:confusion_matrix",
)
