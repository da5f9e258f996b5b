"""The description of a family of Hugging Face models. `registry.MODEL_FAMILIES` lists the families."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from detext.spec.transformer import TransformerSpec

Config = dict[str, Any]  # The content of a config.json.


def _check_positions(config: Config, spec: TransformerSpec) -> None:
    if config.get("position_embedding_type", "absolute") != "absolute":
        raise ValueError(f"{config['position_embedding_type']} positions are not supported")


@dataclass(frozen=True, kw_only=True)
class Family:
    """A model family's names for its config keys and weights, mapped to those of our encoder.

    The same names serve to read a model and to write one.
    """

    title: str  # The family's name in messages.
    class_name: str  # How transformers' classes start, as in BertModel.
    # Fields of `TransformerSpec` → their keys in config.json. A config must have each of the sizes.
    sizes: Mapping[str, str]
    settings: Mapping[str, str]
    # The fields that differ from `TransformerSpec`'s defaults, unless a config says otherwise.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # Keys that our encoder does not read, but that some servers demand, with transformers' defaults.
    unused: Mapping[str, Any] = field(default_factory=dict)
    prefix: str  # What a model with a task's head puts before the names of the encoder's weights.
    # Our names of layers → theirs. In `block`, {} stands for the number of the block. Layers with one name
    # are the equal parts of a fused one.
    outer: Mapping[str, str]
    block: Mapping[str, str]
    head: Mapping[str, str]  # The layers that classify a text or a pair, under their full names.
    pooler_activation: str = "tanh"
    has_bare_pooler: bool = True  # Whether a model without a head has a layer pooler.dense all the same.
    embeds_by_mean: bool = True  # Whether a bi-encoder that names no pooling averages its tokens.
    # For what the tables cannot say. `read` completes the architecture from a config, or raises ValueError,
    # and `write` returns the keys that it reads.
    read: Callable[[Config, TransformerSpec], None] = _check_positions
    write: Callable[[TransformerSpec], Config] = lambda spec: {}
