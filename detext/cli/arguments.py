"""The flags of the commands other than train."""

from dataclasses import dataclass
from typing import Any

from detext.args import DetextArg
from detext.args.flag import Checked, flag, flags_of, required
from detext.args.groups import PRECISIONS, ColumnArgs, InputArgs
from detext.registry import EXPORT_FORMATS


@dataclass(kw_only=True)
class FileArgs(Checked):
    """Data"""

    input_file: str = required("Files, globs or folders, separated by commas.", many=True)

    def given_of(self, group: type) -> dict[str, Any]:
        """Returns the values of the flags of `group` that this command has and that were given."""
        return {
            name: getattr(self, name)
            for name in flags_of(group)
            if hasattr(self, name) and self.is_given(name)
        }

    def as_training(self) -> DetextArg:
        """Returns the flags of a training run that would read the input as this command does."""
        return DetextArg(train_file=self.input_file, out_dir="run", **self.given_of(DetextArg))


@dataclass(kw_only=True)
class ModelArgs(Checked):
    """Model"""

    model_dir: str = required("A run's out_dir, the export folder in it, or an ONNX export.")
    precision: str = flag("float32", "Of BERT's matrix products.", choices=PRECISIONS)
    verbose: bool = flag(False, "Show TensorFlow's own messages.")


@dataclass(kw_only=True)
class ScoringArgs(Checked):
    """Scoring faster"""

    document_vectors_file: str = flag(
        "", "From detext embed, with this model. They spare encoding documents."
    )
    first_pass_model_dir: str = flag("", "A cheap model that picks the documents for model_dir to rank.")
    rerank_top: list[int] = flag(
        [], "How many it picks. evaluate takes several. Default: 10; or 5 10 20 50.", low=1
    )


@dataclass(kw_only=True)
class EvaluateArgs(InputArgs, ScoringArgs, ModelArgs, FileArgs):
    """Metrics"""

    model_dir: str = flag(
        "", "A run's out_dir, its export folder, or an ONNX export. Without one, a run file is scored."
    )
    all_metrics: list[str] = flag([], "Metrics to report. Default: those of the training run.")
    trec_eval: bool = flag(False, "Follow trec_eval on ties, short lists and unretrieved documents.")
    json: bool = flag(False, "Print one JSON object of the metrics in place of the table.")
    output_file: str = flag("", "Also write each list's metrics to a .jsonl, .csv or .parquet file.")


@dataclass(kw_only=True)
class PredictArgs(InputArgs, ScoringArgs, ModelArgs, FileArgs):
    """Output"""

    output_file: str = required("Where the predictions go: a .jsonl, .csv, .parquet or .trec file.")
    probabilities: bool = flag(False, "Add the calibrated probability that each document is relevant.")
    explain: bool = flag(False, "Add each column's contribution to each score. It scores many times over.")


@dataclass(kw_only=True)
class EmbedArgs(InputArgs, ModelArgs, FileArgs):
    """Output"""

    output_file: str = required("Where the vectors go: a .parquet file.")


@dataclass(kw_only=True)
class ExportArgs(Checked):
    """Export"""

    model_dir: str = required("A run's out_dir, or the export folder in it.")
    format: str = required(
        "onnx serves without TensorFlow; huggingface is for sentence-transformers.", choices=[*EXPORT_FORMATS]
    )
    output_dir: str = required("A new or empty folder for the model.")
    quantize: str = flag(
        None, "Store an onnx export's embeddings and transformer in 8 bits.", choices=["int8"]
    )
    verbose: bool = flag(False, "Show TensorFlow's own messages.")


@dataclass(kw_only=True)
class CatalogueArgs(Checked):
    """Catalogue"""

    corpus_file: str = flag("", "The documents, so that a request needs only their keys.", many=True)
    encoding: str = flag("", "Of that file, such as cp1251. Default: recognised by content.")
    max_bad_rows: int = flag(0, "Rows of that file that may be left out as bad. They are reported.", low=0)


@dataclass(kw_only=True)
class ServeArgs(CatalogueArgs, ScoringArgs, ModelArgs):
    """Server"""

    host: str = flag("127.0.0.1", "The address to listen on. Beyond loopback, set DETEXT_API_KEY.")
    port: int = flag(8080, "The port to listen on; 0 picks a free one.", low=0, below=2**16)
    max_body_mb: float = flag(4.0, "The largest request body, in megabytes.", low=0.001, below=2**20)
    max_documents: int = flag(1000, "The most documents or examples in a request.", low=1, below=100_001)
    max_text_length: int = flag(50_000, "The most characters in one text.", low=20)
    max_queue: int = flag(64, "The most requests that wait or are being scored. Others get a 429.", low=1)
    log_requests: bool = flag(False, "Log each request, with its query and documents.")


@dataclass(kw_only=True)
class ConvertArgs(ColumnArgs, InputArgs, FileArgs):
    """Output"""

    output_dir: str = required("A new or empty folder for the TFRecord files.")
    split: list[float] = flag([], "The shares of train, dev and test, as in 0.8 0.1 0.1.", low=0)
    random_seed: int = flag(1234, "Seeds a split by query.", low=0, below=2**31)
    shard_mb: float = flag(16.0, "The size of a file, in megabytes.", low=0)


@dataclass(kw_only=True)
class InspectArgs(ColumnArgs, InputArgs, FileArgs):
    """Checks"""

    dev_file: str = flag("", "Look for its queries in the other files.", many=True)
    test_file: str = flag("", "Look for its queries in the other files.", many=True)
    max_len: int = flag(None, "Count what this many tokens cut off. Default: as in training.", low=3)
    bert_hub_url: str = flag("", "Count this Hugging Face model's tokens in place of words.")

    def as_training(self) -> DetextArg:
        given: dict[str, Any] = self.given_of(DetextArg) | ({"ftr_ext": "bert"} if self.bert_hub_url else {})
        return DetextArg(train_file=self.input_file, out_dir="run", **given)


@dataclass(kw_only=True)
class ReportArgs(Checked):
    """Runs"""

    run_dirs: list[str] = required("The out_dir of a finished run; or of several, to compare with the first.")
    output_file: str = flag("", "Where the page goes. Default: the run's report.html, or comparison.html.")
