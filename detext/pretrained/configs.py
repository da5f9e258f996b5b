"""Translates between a Hugging Face config.json and the architecture of our encoder."""

from detext.errors import DetextError
from detext.pretrained.family import Config, Family
from detext.registry import MODEL_FAMILIES
from detext.spec.transformer import ACTIVATIONS, POOLER, POOLINGS, Stage, TransformerSpec


def family_of(config: Config, origin: str) -> Family:
    """Returns the family that a config.json names. `origin` names the model in errors."""
    kind = str(config.get("model_type", "bert"))
    if config.get("auto_map"):
        kind += " with code of its own, which is never run"
    elif config.get("is_decoder"):
        kind += " as a decoder"
    if kind not in MODEL_FAMILIES:
        known = ", ".join(family.title for family in MODEL_FAMILIES.values())
        raise DetextError(f"{origin}: its architecture is {kind}. Name a model of one of these: {known}.")
    return MODEL_FAMILIES[kind]


def architecture_of(config: Config, origin: str) -> TransformerSpec:
    """Returns the architecture that a config.json describes, pooled as the family's head pools."""
    family = family_of(config, origin)
    for key in family.sizes.values():
        if not isinstance(config.get(key), int) or config[key] < 1:
            raise DetextError(f"{origin}: its config needs {key}, a number above 0.")
    keys = {**family.sizes, **family.settings}
    given = {field: config[key] for field, key in keys.items() if config.get(key) is not None}
    spec = TransformerSpec(family=config.get("model_type", "bert"), **{**family.defaults, **given})
    spec.stages = [Stage(POOLER, "dense", spec.width, family.pooler_activation)]
    # The place that it was loaded from may be a private path, and exports get published.
    spec.source_config = {key: "" if key == "_name_or_path" else value for key, value in config.items()}
    try:
        family.read(config, spec)
        _check(spec)
    except (ValueError, KeyError, TypeError, ZeroDivisionError) as error:
        raise DetextError(f"{origin}: its config cannot be used: {error}.") from error
    return spec


def _check(spec: TransformerSpec) -> None:
    if spec.width % spec.heads:
        raise ValueError("the number of heads must divide the hidden size")
    for activation in (spec.activation, *(stage.activation for stage in spec.stages)):
        if activation not in ACTIVATIONS:
            raise ValueError(f"the activation {activation} is not one of {', '.join(ACTIVATIONS)}")
    if spec.pooling[0] not in POOLINGS:
        raise ValueError(f"the pooling {spec.pooling[0]} is unknown")


def config_of(spec: TransformerSpec) -> Config:
    """Returns the config.json of an architecture."""
    family = MODEL_FAMILIES[spec.family]
    keys = {**family.sizes, **family.settings}
    sizes = {key: getattr(spec, field) for field, key in keys.items()}
    return {"model_type": spec.family, **sizes, **family.write(spec)}
