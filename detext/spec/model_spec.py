"""The model spec: everything but the weights that it takes to build a model again."""

import dataclasses

from detext.args import DetextArg
from detext.args.composites import NetworkArgs
from detext.spec.dense_scale import DenseScale
from detext.spec.schema import Schema
from detext.spec.transformer import TransformerSpec
from detext.spec.vocabularies import Vocabularies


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

    @property
    def schema(self) -> Schema:
        return Schema.of(self.args, self.class_names)

    @property
    def network(self) -> NetworkArgs:
        """The flags that the featurizer and the layers read."""
        return self.args


def normalizes_words(args: NetworkArgs) -> bool:
    """Whether case and accents are folded.

    As in the original DeText, a --vocab_file means that the text is already preprocessed, except for BERT.
    """
    return not args.vocab_file or args.ftr_ext == "bert"


def uses_lexical(args: NetworkArgs, schema: Schema) -> bool:
    """Whether the model reads exact-match signals between its texts."""
    return "lexical" in args.emb_sim_func and bool(schema.list_text and schema.doc_text)


def uses_vectors(args: NetworkArgs, schema: Schema) -> bool:
    """Whether texts and ids are encoded as vectors at all."""
    only_lexical = args.emb_sim_func == ["lexical"] and args.bert_mode != "cross" and schema.list_strings
    return bool(schema.doc_strings) and not only_lexical


def markers(args: NetworkArgs) -> int:
    """Returns the number of special tokens on each side of a text.

    A CNN gets as many as let each word both start and end a window. Other encoders get one.
    """
    return max(1, max(args.filter_window_sizes) - 1) if args.ftr_ext == "cnn" else 1
