"""The architecture of a transformer encoder, in terms that all model families share."""

from dataclasses import dataclass

# Hugging Face's names for the activations that the encoder can compute.
ACTIVATIONS = ("gelu", "gelu_new", "gelu_pytorch_tanh", "relu")


@dataclass
class TransformerSpec:
    """The sizes and settings from which the encoder's layers are built."""

    tokens: int  # Rows of the token table.
    width: int
    layers: int
    heads: int
    inner_width: int  # The width of the feed-forward layer.
    positions: int
    sides: int  # The number of token types; 0 in a family that has none.
    activation: str
    epsilon: float  # The epsilon of layer normalisation.
    hidden_dropout: float
    attention_dropout: float
    pooling: str  # cls, mean or max; or tanh or relu, for a dense layer with that activation on [CLS].
    has_ranking_head: bool = False  # Whether a last dense layer gives a pair of texts its score.
