"""What describes a family of Hugging Face models. `registry.MODEL_FAMILIES` lists them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Family:
    """Translates a family's config.json and weight names into ours."""

    title: str  # For messages.
    # Fields of `TransformerSpec` → their keys in config.json. A config must have each of the sizes.
    sizes: Mapping[str, str]
    settings: Mapping[str, str]
    defaults: Mapping[str, Any]  # For the settings that a config leaves out, or that the family lacks.
    # Our names of layers → theirs. In `block`, {} stands for the number of the block.
    prefix: str  # What a model with a task's head puts before the names of the encoder's weights.
    embeddings: Mapping[str, str]
    block: Mapping[str, str]
    pooler: str  # A dense layer on the first token, which a checkpoint may lack.
    pooler_activation: str
    ranking_head: str
