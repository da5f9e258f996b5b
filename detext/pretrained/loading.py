"""Maps a Hugging Face model onto our transformer encoder: its architecture, its pooling and its weights."""

from collections.abc import Iterator
from typing import Any

from detext.errors import DetextError
from detext.pretrained import heads
from detext.pretrained.family import Family
from detext.pretrained.hub import ALTERNATIVES, HubModel, read_json
from detext.registry import MODEL_FAMILIES
from detext.spec.transformer import ACTIVATIONS, TransformerSpec
from detext.spec.weights import ENCODER, Weights

# Where --we_file finds the word embeddings, even in a model of a family that we cannot run.
WORD_EMBEDDINGS = "embeddings.word_embeddings.weight"

_POOLING_MODES = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}


def family_of(config: dict[str, Any], origin: str) -> Family:
    """Returns the family that a config.json names. `origin` names the model in errors."""
    kind = config.get("model_type", "bert")
    if config.get("position_embedding_type", "absolute") != "absolute":
        kind += f" with {config['position_embedding_type']} positions"
    if str(kind) not in MODEL_FAMILIES or config.get("auto_map"):
        known = " or ".join(family.title for family in MODEL_FAMILIES.values())
        raise DetextError(f"{origin}: {kind} is not {known} as we load them. Try {ALTERNATIVES}.")
    return MODEL_FAMILIES[kind]


def architecture_of(config: dict[str, Any], origin: str) -> TransformerSpec:
    """Returns the architecture that a config.json describes, pooled as BERT is."""
    family = family_of(config, origin)
    for key in family.sizes.values():
        if not isinstance(config.get(key), int) or config[key] < 1:
            raise DetextError(f"{origin}: its config needs {key}, a number above 0.")
    keys = {**family.sizes, **family.settings}
    given = {field: config[key] for field, key in keys.items() if key in config}
    spec = TransformerSpec(**{**family.defaults, **given}, pooling="tanh")
    if spec.width % spec.heads:
        raise DetextError(f"{origin}: the number of heads in its config must divide the hidden size.")
    if spec.activation not in ACTIVATIONS:
        raise DetextError(
            f"{origin}: the activation {spec.activation} is not one of {', '.join(ACTIVATIONS)}."
        )
    return spec


def has_ranking_head(model: HubModel) -> bool:
    """Whether the model was trained to score a pair of texts, with one label or with two."""
    family = family_of(model.config, model.origin)
    # A Pooling module makes it a bi-encoder, whatever it was before sentence-transformers trained it.
    return "Pooling" not in _modules(model) and heads.count_labels(model, family) in (1, 2)


def _modules(model: HubModel) -> dict[str, str]:
    """Returns the folder of each sentence-transformers module, by its class's name."""
    listed = model.json("modules.json", list)
    if not all(isinstance(module, dict) and {"type", "path"} <= module.keys() for module in listed):
        raise model.error("each entry of its modules.json needs a type and a path. Fetch or save it again.")
    if not listed and model.has_in_folder("1_Pooling/config.json"):
        raise model.error("it has 1_Pooling, and its modules.json is missing. Fetch or save the model again.")
    return {str(module["type"]).rpartition(".")[2]: module["path"] for module in listed}


def pooling_of(model: HubModel) -> str:
    """Returns how the model pools token vectors into one, as a value of `TransformerSpec.pooling`.

    A sentence-transformers Pooling module decides first, then the model's own pooler. With neither, the
    vector of [CLS] is used.
    """
    modules = _modules(model)
    if unknown := sorted(modules.keys() - {"Transformer", "Pooling", "Normalize"}):
        raise model.error(f"its {unknown[0]} module is not supported. Try {ALTERNATIVES}.")
    if "Pooling" in modules:
        settings = read_json(model.required(f"{modules['Pooling']}/config.json"))
        modes = [
            key.removeprefix("pooling_mode_") for key, on in settings.items() if "pooling_mode_" in key and on
        ]
        mode = settings.get("pooling_mode") or "+".join(_POOLING_MODES.get(mode, mode) for mode in modes)
        if mode not in _POOLING_MODES.values():
            raise model.error(f"its pooling, {mode!r}, is not cls, mean or max. Try {ALTERNATIVES}.")
        return str(mode)
    family = family_of(model.config, model.origin)
    has_pooler = f"{family.pooler}.weight" in model.tensors or has_ranking_head(model)
    return family.pooler_activation if has_pooler else "cls"


def weights_of(model: HubModel, spec: TransformerSpec) -> Weights:
    """Returns every weight of our encoder, under our names."""
    family = family_of(model.config, model.origin)
    tables = {"words": spec.tokens, "positions": spec.positions, "sides": spec.sides}
    weights = {
        ours: model.tensor(f"{family.embeddings[ours]}.weight", (rows, spec.width))
        for ours, rows in tables.items()
        if rows
    }
    for ours, theirs in _layers(family, spec):
        inputs = spec.inner_width if ours.endswith("contract") else spec.width
        outputs = spec.inner_width if ours.endswith("expand") else spec.width
        weights[f"{ours}/bias"] = model.tensor(f"{theirs}.bias", (outputs,))
        if ours.endswith("norm"):
            weights[f"{ours}/scale"] = model.tensor(f"{theirs}.weight", (outputs,))
        else:
            weights[f"{ours}/kernel"] = model.tensor(f"{theirs}.weight", (outputs, inputs)).T
    if spec.has_ranking_head:
        weights["ranking_head/kernel"], weights["ranking_head/bias"] = heads.ranking_head(
            model, family, spec.width
        )
    else:
        heads.say_if_dropped(model, family)
    return {ENCODER + name: values for name, values in weights.items()}


def _layers(family: Family, spec: TransformerSpec) -> Iterator[tuple[str, str]]:
    """Yields our name and theirs for each layer norm, and each dense layer below the head."""
    yield "norm", family.embeddings["norm"]
    for index in range(spec.layers):
        for ours, theirs in family.block.items():
            yield f"blocks/{index}/{ours}", theirs.format(index)
    if spec.pooling in ("tanh", "relu"):
        yield "pooler", family.pooler
