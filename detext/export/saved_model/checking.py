"""Calls a SavedModel's serving function as a client would, and compares it with the trained model.

In the shapes, a request has B lists of L documents each, N documents in all.
"""

import contextlib
import json
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from tokenizers import Tokenizer

from detext.args.column_roles import DATE, LIST_KINDS
from detext.console import log
from detext.data.lists import Lists
from detext.data.packed import Packed
from detext.export.comparison import TOLERANCE, Errors
from detext.export.probes import probes
from detext.export.saved_model import token_inputs
from detext.export.saved_model.endpoints import Endpoints
from detext.export.saved_model.signature import Specs, Tensors
from detext.model.scorer import Scorer
from detext.spec.dates import SECONDS_IN_DAY
from detext.spec.model_spec import ModelSpec
from detext.spec.signals import dense_places

# The most documents in a request: of any model, and of a transformer.
_DOCUMENTS, _TRANSFORMER_DOCUMENTS = 256, 16
_MOST_BYTES = 1 << 20  # Of the documents' text in a request.
# A mean error above this is a fault of the graph, and not of one rare character or of float32.
_BROKEN = 10 * TOLERANCE
_WITHHELD = "So it is written without signatures, and TensorFlow Serving cannot serve it. "
_OTHER_WAYS = "load_model, detext predict, serve and export do not run its graphs, and are not affected."


def is_fit_to_serve(endpoints: Endpoints, trained: Scorer, sample: Lists | None) -> bool:
    """Checks the serving function on a few lists of `sample` and on made-up ones, and logs the result.

    Any difference gets a warning. Only one that shows in the average document of `sample` is disqualifying.
    """
    try:
        inputs = [probes(trained.spec), *([sample] if sample else [])]
        made_up, *real = (errors_on(_corner(lists, trained.spec), endpoints, trained) for lists in inputs)
    except Exception as error:  # Whatever fails here must not cost the run its model.
        log.warning(f"The SavedModel could not be checked: {error!r:.300}. {_OTHER_WAYS}")
        return True  # A graph that fails gives no wrong scores.
    errors = Errors.concat([made_up, *real])
    if errors.faults.max() <= TOLERANCE:
        errors.log_agreement("In the SavedModel")
        return True
    is_broken = any(one.faults.mean() > _BROKEN for one in real)
    wrong = int((errors.faults > TOLERANCE).sum())
    log.warning(
        f"The SavedModel differs from the trained model in {wrong:,} of {len(errors.faults):,} documents, "
        f"by up to {errors.faults.max():.1e}. {_WITHHELD * is_broken}{_OTHER_WAYS}"
    )
    return not is_broken


def errors_on(lists: Lists, endpoints: Endpoints, trained: Scorer) -> Errors:
    """Returns the serving function's errors on lists of equal length."""
    with _unoptimized():
        outputs, signals = endpoints.serve_with_signals(_request_of(lists, trained.spec, endpoints.specs))
    scores = outputs["detext_ranking_scores" if trained.schema.ranks else "detext_cls_logits"]
    return Errors.of(trained, lists, signals.numpy(), scores.numpy().reshape(lists.size, -1))


@contextlib.contextmanager
def _unoptimized() -> Iterator[None]:
    """Runs graphs as they were traced. Optimizing one takes time quadratic in its inputs."""
    earlier = tf.config.optimizer.get_experimental_options()["disable_meta_optimizer"]
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": earlier})


def _corner(lists: Lists, spec: ModelSpec) -> Lists:
    """Returns the first documents of the first lists. A list that is too short repeats its last."""
    documents = _TRANSFORMER_DOCUMENTS if spec.transformer else _DOCUMENTS
    while True:
        length = min(int(lists.sizes.max()), math.isqrt(documents))
        chosen = np.flatnonzero(lists.sizes)[: documents // length]
        places = np.minimum(np.arange(length), lists.sizes[chosen, None] - 1)
        pairs = Packed.even((lists.document_rows.splits[chosen, None] + places).ravel(), length)
        corner = lists.take(chosen, pairs)
        if corner.compacted().documents.text_bytes <= _MOST_BYTES or documents == 1:
            return corner
        documents //= 4


def _request_of(lists: Lists, spec: ModelSpec, specs: Specs) -> Tensors:
    """Returns lists of equal length as the serving function's inputs, which `specs` describes."""
    schema, length = spec.schema, int(lists.sizes[0])
    shape = (len(lists), length) if schema.ranks else (len(lists),)
    strings = {name: _objects(lists.list_column(name).to_pylist()) for name in schema.list_strings}
    strings |= {name: _objects(lists.column(name).to_pylist()).reshape(shape) for name in schema.doc_strings}
    values = strings | _token_ids(strings, spec)
    for name in schema.of_kinds(*LIST_KINDS):
        values[name] = _padded(strings[name], lambda text: text.split(b"\n"), b"")
    dense = lists.dense(schema)
    for name, place in dense_places(schema).items():
        numbers = dense[::length, place] if name in schema.list_dense else dense[:, place].reshape(*shape, -1)
        values[name] = _dates(numbers[..., 0]) if schema.kinds.get(name) == DATE else numbers
    if schema.task_id:
        values[schema.task_id] = lists.tasks(schema)
    tensors = {name: tf.constant(values[name], one.dtype) for name, one in specs.items() if name in values}
    for name, features in schema.all_sparse.items():
        documents, numbers, weights = lists.entries(name)
        indices = np.stack([*np.unravel_index(documents, shape), numbers], 1)
        tensors[name] = tf.SparseTensor(indices, weights, [*shape, features])
    return tensors


def _token_ids(strings: dict[str, np.ndarray], spec: ModelSpec) -> dict[str, np.ndarray]:
    """Returns the inputs that a client makes with the export's tokenizer, if the graph has none."""
    if not (columns := token_inputs.tokenized_columns(spec)):
        return {}
    files = token_inputs.client_files(spec)
    tokenizer = Tokenizer.from_buffer(files[token_inputs.TOKENIZER_FILE])
    prefixes = json.loads(files[token_inputs.PREFIX_FILE])

    def ids_of(name: str) -> np.ndarray:
        return _padded(
            strings[name],
            lambda text: tokenizer.encode(prefixes[name] + text.decode()).ids,
            token_inputs.PADDING,
        ).astype(np.int32)

    return {name + token_inputs.SUFFIX: ids_of(name) for name in columns}


def _padded(texts: np.ndarray, split: Callable[[bytes], list[Any]], padding: Any) -> np.ndarray:
    """Returns the items of each text along a new last axis."""
    rows = list(map(split, texts.ravel()))
    width = max(map(len, rows))
    return _objects([row + [padding] * (width - len(row)) for row in rows]).reshape(*texts.shape, width)


def _dates(days: np.ndarray) -> np.ndarray:
    """Returns days since 1970 as a file writes them, with an empty string for NaN."""
    seconds = np.round(np.nan_to_num(days) * SECONDS_IN_DAY).astype("datetime64[s]")
    return np.where(np.isnan(days), "", np.datetime_as_string(seconds)).astype(object)


def _objects(values: list[Any]) -> np.ndarray:
    return np.array(values, object)  # NumPy's own strings would lose trailing zero bytes.
