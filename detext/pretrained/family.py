"""The description of a family of Hugging Face models. `registry.MODEL_FAMILIES` lists the families."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Family:
    """A model family's names for its config keys and weights, mapped to those of our encoder."""

    title: str  # The family's name in messages.
    # Fields of `TransformerSpec` → their keys in config.json. A config must have each of the sizes.
    sizes: Mapping[str, str]
    settings: Mapping[str, str]
    defaults: Mapping[str, Any]  # Values of the settings that a config leaves out, or that the family lacks.
    prefix: str  # What a model with a task's head puts before the names of the encoder's weights.
    # Our names of layers → theirs. In `block`, {} stands for the number of the block.
    embeddings: Mapping[str, str]
    block: Mapping[str, str]
    pooler: str  # A dense layer on the first token, which a checkpoint may lack.
    pooler_activation: str
    ranking_head: str  # The dense layer that gives a cross-encoder's score.
