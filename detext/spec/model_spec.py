"""The model spec: everything but the weights that it takes to build a model again."""

import dataclasses

from detext.args import DetextArg
from detext.args.composites import NetworkArgs
from detext.spec.calibration import Calibration
from detext.spec.dense_scale import DenseScale
from detext.spec.history import History
from detext.spec.learned import Learned
from detext.spec.profile import Profile
from detext.spec.schema import Schema
from detext.spec.transformer import COSINE, TransformerSpec
from detext.spec.vocabularies import Vocabularies

# How raw values become features. A stored model keeps its version, and with it its scores.
# 1: words lose their accents, only Han and kana are split into letters, and ids match as they are written.
# 3: adds exact spellings, character trigrams, the other scripts without spaces, canonical ids, coverage,
#    cosines and phrases, with statistics for each field, and matches no punctuation.
# 4: matches the whole of a text.
FEATURE_VERSION = 4
# Turns a pretrained bi-encoder's cosine into a logit. It is sentence-transformers' usual scale.
# The other similarities are logits as they are, so as features they are divided by it.
COSINE_SCALE = 20.0


@dataclasses.dataclass(frozen=True)
class Analyzer:
    """The way in which a model splits text into words."""

    normalizes: bool = True  # Otherwise the text is split at whitespace only.
    keeps_marks: bool = True  # Whether words have an exact spelling beside their folded one.
    splits_every_script: bool = True  # Whether Thai and the like are split into letters, as Han is.
    reads_all: bool = True  # Otherwise only the start of a long text is split and matched.

    @classmethod
    def of(cls, args: NetworkArgs, feature_version: int = FEATURE_VERSION) -> "Analyzer":
        return cls(
            # As in the original DeText, a --vocab_file means preprocessed text, except for BERT.
            normalizes=not args.vocab_file or args.ftr_ext == "bert",
            keeps_marks=feature_version > 1,
            # Given vectors are for whole words, so their users put the spaces in themselves.
            splits_every_script=not args.we_file,
            reads_all=feature_version > 3,
        )


@dataclasses.dataclass
class ModelSpec:
    """A model's description: its run's flags, and what the run took from its data and side files.

    `model_json` stores it.
    """

    args: DetextArg  # Resolved: no default is left to choose.
    class_names: list[str]
    vocabularies: Vocabularies
    dense_scale: DenseScale | None
    transformer: TransformerSpec | None
    positions: list[int] | None = None  # The first and the last position whose bias is learned.
    propensities: list[float] | None = None  # From propensity_file, by position from 0.
    precise: list[str] = dataclasses.field(default_factory=list)  # As in `Schema`.
    # For each feature column, the share of the training records that had a value. Format 1 lacks it.
    filled: dict[str, float] | None = None
    feature_version: int = FEATURE_VERSION
    history: History | None = None
    calibration: Calibration | None = None  # Only the export of a finished run has one.
    profile: Profile | None = None
    # Format 5 lacks it, and so does a model whose TFRecords were too many to look through before training.
    learned: Learned | None = None
    # The columns that were left out as outcomes, each with the reason.
    outcomes: dict[str, str] = dataclasses.field(default_factory=dict)
    # The training data's lowest and highest label, for `spec.grades`. Empty before format 6.
    grades: list[float] = dataclasses.field(default_factory=list)
    # The columns that training took from a catalogue. None without one, and before format 6.
    joined: list[str] | None = None
    trains_briefly: bool = False  # Which default schedule it began with, and so resumes with.

    @property
    def schema(self) -> Schema:
        return Schema.of(self.args, self.class_names, self.precise)

    @property
    def network(self) -> NetworkArgs:
        """The flags that the featurizer and the layers read."""
        return self.args

    @property
    def keeps_end(self) -> bool:
        """Whether a text with too many tokens loses its start, and not its end."""
        return bool(self.transformer and self.transformer.keeps_end)


def prefixes(spec: ModelSpec) -> dict[str, str]:
    """Returns what is put before each text column's texts, for the columns that get anything.

    A cross-encoder joins the fields of a side. So only the first gets the prefix, and the others a space.
    """
    args, schema = spec.network, spec.schema
    if not spec.transformer:
        return {}
    by_column = {}
    for columns, prefix in ((schema.query_side, args.query_prefix), (schema.doc_text, args.doc_prefix)):
        for place, name in enumerate(columns):
            by_column[name] = " " if place and args.bert_mode == "cross" else prefix
    return {name: prefix for name, prefix in by_column.items() if prefix}


def token_limits(spec: ModelSpec) -> dict[str, int]:
    """Returns the most tokens that each text column keeps of a text, markers included."""
    shape, schema = spec.transformer, spec.schema
    query, document = (shape.query_length, shape.document_length) if shape else (0, 0)
    lengths = {name: document if name in schema.doc_text else query for name in schema.text}
    return {name: length or spec.network.max_len for name, length in lengths.items()}


def similarity_of(spec: ModelSpec) -> str:
    """Returns how the model compares two vectors, as one of `transformer.SIMILARITIES`."""
    return spec.transformer.similarity if spec.transformer else COSINE


def uses_lexical(args: NetworkArgs, schema: Schema) -> bool:
    """Whether the model reads exact-match signals between its texts."""
    return "lexical" in args.emb_sim_func and bool(schema.list_text and schema.matched)


def uses_vectors(args: NetworkArgs, schema: Schema) -> bool:
    """Whether texts and ids are encoded as vectors at all."""
    only_lexical = args.emb_sim_func == ["lexical"] and args.bert_mode != "cross" and schema.list_strings
    return bool(schema.doc_strings) and not only_lexical


def is_trees_alone(args: DetextArg) -> bool:
    """Whether the model has no encoder, and its network takes no step, and so has no part in the score."""
    is_untrained = args.num_train_steps == 0 and not args.init_from
    return bool(args.trees) and args.emb_sim_func == ["lexical"] and is_untrained


def markers(args: NetworkArgs) -> int:
    """Returns the number of special tokens on each side of a text.

    A CNN gets as many as let each word both start and end a window. Other encoders get one.
    """
    return max(1, max(args.filter_window_sizes) - 1) if args.ftr_ext == "cnn" else 1
