"""Pairs each weight of our encoder with the tensor that holds it in a Hugging Face checkpoint."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from detext.pretrained.hub import HubModel
from detext.registry import MODEL_FAMILIES
from detext.spec.transformer import RELATIVE_BUCKETS, Stage, TransformerSpec
from detext.spec.weights import ENCODER, Weights


class Link(NamedTuple):
    """One of our weights, and its name and shape in a checkpoint. There, a kernel is [outputs, inputs]."""

    ours: str
    theirs: str
    shape: tuple[int, ...]


def encoder_links(spec: TransformerSpec) -> Iterator[Link]:
    """Yields the links of everything below the pooling, without the family's prefix."""
    family, width = MODEL_FAMILIES[spec.family], spec.width
    tables = {
        "words": (spec.tokens, width),
        "positions": (spec.positions * (not spec.rotary_bases), width),
        "sides": (spec.sides, width),
        "distances": (RELATIVE_BUCKETS * spec.has_relative_bias, spec.heads),
    }
    for ours, shape in tables.items():
        if shape[0]:
            yield Link(ours, f"{family.outer[ours]}.weight", shape)
    for ours in ("norm", "final_norm")[: 1 + spec.norms_first]:
        yield from layer_links(ours, family.outer[ours], (width,), spec.has_norm_bias)
    norm, inner = ((width,), spec.has_norm_bias), ((spec.inner_width, width), spec.has_inner_bias)
    layers = dict.fromkeys(("query", "key", "value", "mix"), ((width, width), spec.has_attention_bias))
    kinds = layers | {"expand": inner, "gate": inner, "attention_norm": norm, "output_norm": norm}
    kinds["contract"] = (width, spec.inner_width), spec.has_inner_bias
    for index in range(spec.layers):
        for ours, theirs in family.block.items():
            if not (spec.norms_first and (index, ours) == (0, "attention_norm")):
                yield from layer_links(f"blocks/{index}/{ours}", theirs.format(index), *kinds[ours])


def stage_links(stage: Stage, inputs: int, theirs: str) -> list[Link]:
    """Returns the links of a stage that reads `inputs` numbers, and is the layer `theirs`."""
    shape = (stage.width, inputs) if stage.kind == "dense" else (stage.width,)
    return [] if stage.kind == "unit" else layer_links(stage.name, theirs, shape, stage.has_bias)


def layer_links(ours: str, theirs: str, shape: tuple[int, ...], has_bias: bool) -> list[Link]:
    """Returns the links of a dense layer, or of a norm if `shape` has one axis."""
    weight = Link(f"{ours}/{'kernel' if len(shape) == 2 else 'scale'}", f"{theirs}.weight", shape)
    return [weight, Link(f"{ours}/bias", f"{theirs}.bias", shape[:1])][: 1 + has_bias]


def read_weights(model: HubModel, links: Iterable[Link]) -> Weights:
    """Returns the linked weights of a checkpoint, under our names."""
    weights = {}
    for theirs, parts in _by_tensor(links).items():
        rows, *others = parts[0].shape
        tensor = model.tensor(theirs, (rows * len(parts), *others))
        for link, values in zip(parts, np.split(tensor, len(parts)), strict=True):
            weights[ENCODER + link.ours] = _turned(link, values)
    return weights


def their_tensors(weights: Weights, links: Iterable[Link]) -> Weights:
    """Undoes `read_weights`."""
    return {
        theirs: np.ascontiguousarray(
            np.concatenate([_turned(one, weights[ENCODER + one.ours]) for one in parts])
        )
        for theirs, parts in _by_tensor(links).items()
    }


def _by_tensor(links: Iterable[Link]) -> dict[str, list[Link]]:
    parts = defaultdict(list)
    for link in links:
        parts[link.theirs].append(link)
    return parts


def _turned(link: Link, values: np.ndarray) -> np.ndarray:
    return values.T if link.ours.endswith("/kernel") else values
