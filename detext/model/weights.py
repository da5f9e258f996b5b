"""Reads and sets a model's weights by the names that checkpoints and exports store.

A name is the path through each layer's `named_weights`, as in heads/0/last/kernel. tf.train.Checkpoint
is no alternative: it names weights by attributes, and silently skips Keras layers that sit in lists.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from detext.errors import DetextError
from detext.model.layers import Layer, Table
from detext.spec.weights import ID_TABLE, WORD_TABLE, Weights

# Maps each stored name to its variables: one, or the parts of a table in row order.
Variables = dict[str, list[tf.Variable]]


def variables_of(model: Layer) -> Variables:
    """Returns the variables of a model and all its sublayers, by stored name."""
    return {name.lstrip("/"): parts for name, parts in _walk(model, "")}


def _walk(node: Any, path: str) -> Iterator[tuple[str, list[tf.Variable]]]:
    """Yields the path and the variables of each weight in a layer, a list, a table or a variable."""
    if isinstance(node, Table):
        yield path, list(node.parts)
    elif isinstance(node, keras.Variable):
        yield path, [node.value]
    elif node is not None:
        for name, child in node.named_weights().items() if isinstance(node, Layer) else enumerate(node):
            yield from _walk(child, f"{path}/{name}")


def read(variables: Variables) -> Weights:
    """Returns the value of each weight as a read-only array, with the parts of a table joined.

    An array shares its variable's memory. TensorFlow copies that before it changes the variable.
    """
    return {
        name: _joined([np.asarray(memoryview(part.read_value())) for part in parts])
        for name, parts in variables.items()
    }


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def assign(variables: Variables, weights: Mapping[str, np.ndarray]) -> None:
    """Sets every one of `variables`; `weights` may hold more."""
    for name, parts in variables.items():
        rows = [part.shape[0] for part in parts]
        shape = (sum(rows), *parts[0].shape[1:])
        if name not in weights or weights[name].shape != shape:
            raise DetextError(f"The stored weights lack {name} of shape {shape}. They are another model's.")
        for part, values in zip(parts, np.split(weights[name], np.cumsum(rows)[:-1]), strict=True):
            part.assign(values)


def overlay(variables: Variables, initial: Weights) -> None:
    """Sets the weights that `initial` has, which came from files, and leaves the others as they are.

    Rows of a word or id table that it lacks, or has as NaN, stay random but are scaled to match its own.
    """
    named = {name: variables[name] for name in initial}
    weights = dict(initial)
    for name in initial.keys() & {WORD_TABLE, ID_TABLE}:
        rows, given = read({name: named[name]})[name], initial[name]
        rows = rows * (np.nanstd(given) / rows.std())
        np.copyto(rows[: len(given)], given, where=~np.isnan(given))
        weights[name] = rows
    assign(named, weights)
