"""Reads the settings by which sentence-transformers runs a model. Each is honoured, or the model refused."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from detext.pretrained.hub import HubModel
from detext.pretrained.sentence_modules import listed_modules
from detext.spec.transformer import COSINE, SIMILARITIES

SETTINGS, ENCODER_SETTINGS = "config_sentence_transformers.json", "sentence_bert_config.json"
# The first releases named that file after the family.
_EARLY_NAMES = [f"sentence_{family}_config.json" for family in ("roberta", "distilbert", "xlm-roberta")]
_LENGTHS = ("max_seq_length", "query_length", "document_length")
_KNOWN = (*_LENGTHS, "do_lower_case", "unpad_inputs", "backend")
# The values of the encoder's other settings under which it computes what ours does.
_USUAL: dict[str, list[Any]] = {
    "transformer_task": ["feature-extraction", "sequence-classification"],
    "module_output_name": ["token_embeddings", "scores"],
    "modality_config": [
        {"text": {"method": "forward", "method_output_name": name}}
        for name in ("last_hidden_state", "logits")
    ],
}
# Options for transformers' loaders that change at most the rounding.
_HARMLESS = {"trust_remote_code", "dtype", "torch_dtype", "attn_implementation", "add_pooling_layer"}
# The activations of a score that keep the order of scores.
_RISING = r"torch\..*\.(Identity|(Log)?Sigmoid|Tanh|Softplus|(Log)?Softmax)"


class SentenceSettings(NamedTuple):
    """How a model reads a text, and how it compares two."""

    similarity: str
    truncate_dim: int  # So many of a vector's first values are compared; 0 for all.
    # The most tokens of a pair of texts, of a query and of a document.
    pair_length: int
    query_length: int
    document_length: int
    keeps_end: bool  # Whether a text that is too long loses its start, and not its end.
    lowers: bool  # Whether the text is put in lower case, in front of the tokenizer.


def sentence_settings(model: HubModel, longest: int) -> SentenceSettings:
    """Returns the settings of a model whose encoder has room for `longest` tokens."""
    general, encoder = general_settings(model), _encoder_settings(model)
    tokenizer = model.json("tokenizer_config.json")
    for is_odd, what in _oddities(model, general, encoder, tokenizer):
        if is_odd:
            raise model.error(
                f"{what} is not supported, so it would not rank as in sentence-transformers. "
                "Name another model, or a copy without that setting."
            )

    def length(settings: dict[str, Any], key: str, default: int) -> int:
        return min(_count(model, settings, key, least=3) or default, longest)

    usual = length(encoder, "max_seq_length", length(tokenizer, "model_max_length", longest))
    cutting = model.json("tokenizer.json").get("truncation") or {}
    return SentenceSettings(
        similarity=general.get("similarity_fn_name") or COSINE,
        truncate_dim=_count(model, general, "truncate_dim", least=1),
        pair_length=usual,
        query_length=length(encoder, "query_length", usual),
        document_length=length(encoder, "document_length", usual),
        keeps_end=str(tokenizer.get("truncation_side") or cutting.get("direction")).lower() == "left",
        lowers=bool(encoder.get("do_lower_case")),
    )


def general_settings(model: HubModel) -> dict[str, Any]:
    """Returns the settings of the whole model. Like the encoder's, they count only beside modules.json."""
    return dict(model.json(SETTINGS)) if listed_modules(model) else {}


def _encoder_settings(model: HubModel) -> dict[str, Any]:
    files = [ENCODER_SETTINGS, *_EARLY_NAMES] if listed_modules(model) else []
    return next(filter(None, map(model.json, files)), {})


def _oddities(
    model: HubModel, general: dict[str, Any], encoder: dict[str, Any], tokenizer: dict[str, Any]
) -> Iterator[tuple[object, str]]:
    """Yields (whether the model has it, its name) for each setting that we cannot follow."""
    for key, usual in (
        ("model_type", ("SentenceTransformer", "CrossEncoder")),
        ("similarity_fn_name", SIMILARITIES),
    ):
        yield general.get(key) not in (None, *usual), f"the {key} {general.get(key)!r} in its {SETTINGS}"
    for key, value in encoder.items():
        is_harmless = isinstance(value, dict) and value.keys() <= _HARMLESS
        is_followed = key in _KNOWN or value in _USUAL.get(key, []) or is_harmless
        yield value and not is_followed, f"the {key} {value!r} in its {ENCODER_SETTINGS}"
    activation = _score_activation(general, model.config)
    yield activation and not re.fullmatch(_RISING, activation), f"its activation_fn {activation}"
    yield model.config.get("is_causal"), "is_causal in its config.json"
    yield model.has_in_folder("adapter_config.json"), "its adapter_config.json"
    # With padding in front, a text's vector depends on the others of its batch.
    yield tokenizer.get("padding_side") == "left", "the padding_side 'left' in its tokenizer_config.json"
    yield tokenizer.get("split_special_tokens"), "split_special_tokens in its tokenizer_config.json"
    has_template = tokenizer.get("chat_template") or model.has_in_folder("chat_template.jinja")
    yield has_template and not listed_modules(model), "its tokenizer's chat template"


def _score_activation(general: dict[str, Any], config: dict[str, Any]) -> str:
    """Returns the class that a cross-encoder's score goes through, from any of the places that name it."""
    nested = config.get("sentence_transformers")
    return str(
        general.get("activation_fn")
        or (isinstance(nested, dict) and nested.get("activation_fn"))
        or config.get("sbert_ce_default_activation_function")
        or ""
    )


def _count(model: HubModel, settings: dict[str, Any], key: str, least: int) -> int:
    """Returns a setting that is a number of things; 0 if it is not set."""
    if (value := settings.get(key)) is None:
        return 0
    if not isinstance(value, int | float) or not least <= value < float("inf"):
        raise model.error(f"its {key} is {value!r}, and must be a number of at least {least}. Mend it.")
    return int(value)
