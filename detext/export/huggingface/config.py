"""The config.json of an exported model: its source's, brought up to date."""

from detext.pretrained.configs import config_of
from detext.pretrained.family import Config
from detext.pretrained.sentence_modules import TORCH_ACTIVATIONS
from detext.registry import MODEL_FAMILIES
from detext.spec.transformer import TransformerSpec

# Otherwise CrossEncoder would pass the scores through a sigmoid.
IDENTITY = TORCH_ACTIVATIONS["linear"]
_ONE_SCORE: Config = {
    "id2label": {"0": "LABEL_0"},
    "label2id": {"LABEL_0": 0},
    "sentence_transformers": {"activation_fn": IDENTITY},
}
# The keys of a source that may no longer hold, with the values that do.
_RENEWED: Config = _ONE_SCORE | {
    "num_labels": 1,
    "_num_labels": 1,
    "problem_type": None,
    "sbert_ce_default_activation_function": IDENTITY,
    "torch_dtype": "float32",
}


def exported_config(shape: TransformerSpec, token_ids: Config, has_head: bool) -> Config:
    """Returns the config of the family's model for sequence classification, or else of its bare encoder."""
    family = MODEL_FAMILIES[shape.family]
    source = {key: _RENEWED.get(key, value) for key, value in shape.source_config.items()}
    config = {**family.unused, **token_ids, **source, **config_of(shape), **(_ONE_SCORE if has_head else {})}
    return config | {
        "architectures": [family.class_name + ("ForSequenceClassification" if has_head else "Model")],
        "pad_token_id": token_ids["pad_token_id"],
        "dtype": "float32",
    }
