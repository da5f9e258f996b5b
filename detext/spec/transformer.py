"""The architecture of a transformer encoder, in terms that all model families share."""

from dataclasses import dataclass, field
from typing import Any

# Hugging Face's names for the activations that the encoder can compute.
ACTIVATIONS = ("gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu", "sigmoid", "tanh", "linear")
# sentence-transformers' names for the ways to pool token vectors, in the order in which it joins them.
POOLINGS = ("cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")
# Its names for the ways to compare two vectors. The last two are distances, which count as negative.
COSINE = "cosine"
SIMILARITIES = (COSINE, "dot", "euclidean", "manhattan")
RELATIVE_BUCKETS = 32
# The name of a family's own dense layer on the pooled vector, and that of the layer that gives a score.
POOLER, RANKING_HEAD = "pooler", "ranking_head"


@dataclass
class Stage:
    """One of the steps that a text's vector takes after pooling."""

    name: str  # That of its weights.
    kind: str  # "dense", "norm" (layer normalisation) or "unit" (scaling to length 1).
    width: int  # Of its output.
    activation: str = "linear"
    has_bias: bool = True
    epsilon: float = 1e-5


@dataclass(kw_only=True)
class TransformerSpec:
    """The sizes and settings from which the encoder's layers are built. The defaults are BERT's."""

    family: str  # A key of registry.MODEL_FAMILIES.
    tokens: int  # Rows of the token table.
    width: int
    layers: int
    heads: int
    inner_width: int  # The width of the feed-forward layer.
    positions: int
    sides: int = 0  # The number of token types; 0 in a family that has none.
    activation: str = "gelu"
    epsilon: float = 1e-12  # The epsilon of layer normalisation.
    hidden_dropout: float = 0.1
    attention_dropout: float = 0.1

    padding_id: int | None = None  # If set, positions count from the next number, and skip that token.
    has_relative_bias: bool = False  # Whether attention has a learned bias for each distance.
    rotary_bases: list[float] = field(default_factory=list)  # By layer. They replace the position table.
    windows: list[int] = field(default_factory=list)  # By layer: the furthest that a token sees; 0 for all.
    norms_first: bool = False  # Whether norms come before attention and feed-forward, not after the sums.
    is_gated: bool = False  # Whether the feed-forward layer multiplies its activations by a second product.
    has_attention_bias: bool = True
    has_inner_bias: bool = True
    has_norm_bias: bool = True

    pooling: list[str] = field(default_factory=lambda: ["cls"])  # Several are laid side by side.
    unpooled: list[int] = field(default_factory=list)  # By text column: the first tokens that pooling skips.
    stages: list[Stage] = field(default_factory=list)
    has_ranking_head: bool = False  # Whether a last dense layer gives a pair of texts its score.
    similarity: str = COSINE

    query_length: int = 0  # The most tokens of a query or user text, if fewer than max_len.
    document_length: int = 0  # The same for a document's text.
    keeps_end: bool = False  # Whether a text that is too long loses its start, and not its end.
    source_config: dict[str, Any] = field(default_factory=dict)  # The config.json that it was made from.

    @property
    def longest(self) -> int:
        """The most tokens that a text may have."""
        return self.positions if self.padding_id is None else self.positions - self.padding_id - 1

    @property
    def widths(self) -> list[int]:
        """The width of a text's vector after pooling, and after each stage."""
        return [self.width * len(self.pooling), *(stage.width for stage in self.stages)]
