"""Reads what sentence-transformers adds to an encoder: its pooling, and the layers after that."""

import re
from typing import Any, NamedTuple

from detext.pretrained.hub import HubModel, read_json
from detext.spec.transformer import POOLINGS, RANKING_HEAD, Stage

# The class of each kind of stage, and the name of the layer in it.
STAGE_MODULES = {"dense": ("Dense", "linear"), "norm": ("LayerNorm", "norm"), "unit": ("Normalize", "")}
# PyTorch's class for each activation that a Dense module can name. Servers know only these full names.
TORCH_ACTIVATIONS = {
    "linear": "torch.nn.modules.linear.Identity",
    "tanh": "torch.nn.modules.activation.Tanh",
    "relu": "torch.nn.modules.activation.ReLU",
    "gelu": "torch.nn.modules.activation.GELU",
    "silu": "torch.nn.modules.activation.SiLU",
    "sigmoid": "torch.nn.modules.activation.Sigmoid",
}
# The switch of each pooling in the older, and more widely read, form of a Pooling module's config.
POOLING_KEYS = {
    mode: f"pooling_mode_{mode}{ending}"
    for mode, ending in zip(POOLINGS, ("_token", "_tokens", "_tokens", "", "_tokens", ""), strict=True)
}
_VECTOR = "sentence_embedding"  # The feature that the modules after the pooling read and write.
_KINDS = {name: kind for kind, (name, _) in STAGE_MODULES.items()}


class SentenceModules(NamedTuple):
    """The modules that follow the encoder."""

    pooling: list[str]
    pools_prefix: bool
    stages: list[Stage]  # A reranker's last has the name RANKING_HEAD.
    folders: dict[str, str]  # Where each stage's weights are, by its name.


def sentence_modules(model: HubModel, width: int) -> SentenceModules | None:
    """Returns the modules on an encoder of this width; None if the model has no Pooling module."""
    if folder := dict(listed := listed_modules(model)).get("Transformer"):
        raise model.error(f"its Transformer module is in {folder}. Save it again with sentence-transformers.")
    listed = [(kind, folder) for kind, folder in listed if kind not in ("Transformer", "Dropout")]
    if not any(kind == "Pooling" for kind, _ in listed) and {kind for kind, _ in listed} <= {"Normalize"}:
        return None
    for place, (kind, _) in enumerate(listed):
        if kind not in (_KINDS if place else ["Pooling"]):
            raise model.error(f"its {kind} module is not supported: only Pooling, then {', '.join(_KINDS)}.")
    settings = _settings(model, listed[0][1])
    found = SentenceModules(_pooling(model, settings), settings.get("include_prompt", True), [], {})
    width *= len(found.pooling)
    for number, (kind, folder) in enumerate(listed[1:]):
        stage = Stage(f"stage_{number}", _KINDS[kind], width)
        if stage.kind == "dense":
            stage = _dense(model, stage.name, folder)
        elif stage.kind == "unit" and {*map(str, model.json(f"{folder}/config.json").values())} - {_VECTOR}:
            raise model.error(
                f"its Normalize module {folder} is not on the {_VECTOR}, which is not supported."
            )
        found.stages.append(stage)
        found.folders[stage.name], width = folder, stage.width
    return found


def listed_modules(model: HubModel) -> list[tuple[str, str]]:
    """Returns the class and the folder of each module. A class from elsewhere keeps its full name."""
    listed = model.json("modules.json", list)
    if not all(isinstance(module, dict) and {"type", "path"} <= module.keys() for module in listed):
        raise model.error("each entry of its modules.json needs a type and a path. Fetch or save it again.")
    if not listed and model.has_in_folder("1_Pooling/config.json"):
        raise model.error("it has 1_Pooling, and its modules.json is missing. Fetch or save the model again.")
    return [
        (re.sub(r"^sentence_transformers\.(\w+\.)*", "", str(one["type"])), one["path"]) for one in listed
    ]


def _settings(model: HubModel, folder: str) -> dict[str, Any]:
    return dict(read_json(model.required(f"{folder}/config.json")))


def _pooling(model: HubModel, settings: dict[str, Any]) -> list[str]:
    named = settings.get("pooling_mode") or [mode for mode, key in POOLING_KEYS.items() if settings.get(key)]
    modes = named if isinstance(named, list) else [named]
    if not modes or any(mode not in POOLINGS for mode in modes):
        raise model.error(f"its pooling, {named!r}, is not among {', '.join(POOLINGS)}.")
    return modes


def _dense(model: HubModel, name: str, folder: str) -> Stage:
    settings = _settings(model, folder)
    named, width = str(settings.get("activation_function", "torch.nn.Tanh")), settings.get("out_features")
    classes = {path.rpartition(".")[2]: activation for activation, path in TORCH_ACTIVATIONS.items()}
    activation = classes.get(named.rpartition(".")[2]) if named.startswith("torch.") else None
    reads = settings.get("module_input_name", _VECTOR)
    writes = settings.get("module_output_name") or reads
    gives_score = (writes, width, activation) == ("scores", 1, "linear")
    for is_odd, what in (
        (activation is None, f"the activation {named}"),
        (not isinstance(width, int), f"out_features {width!r}"),
        (settings.get("use_residual"), "a residual"),
        (reads != _VECTOR, f"the input {reads!r}"),
        (writes != reads and not gives_score, f"the output {writes!r}"),
    ):
        if is_odd:
            raise model.error(f"its Dense module {folder} has {what}, which is not supported.")
    has_bias = settings.get("bias", True)
    return Stage(
        RANKING_HEAD if gives_score else name, "dense", settings["out_features"], str(activation), has_bias
    )
