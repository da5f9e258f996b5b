"""The export format "onnx", which is written only if it scores as the trained model does."""

import os
from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from detext import storage
from detext.args.flag import narrow
from detext.console import log, quietly, say
from detext.errors import DetextError
from detext.evaluation.probes import probes
from detext.evaluation.stream import StreamEvaluator
from detext.export.onnx.folder import onnx_files
from detext.export.saved_model import Order, Stored, scorer_of
from detext.inference.backend import Backend
from detext.inference.onnx.backend import OnnxBackend
from detext.inference.predictions import in_batches
from detext.ingest.records.record import Record
from detext.model.scorer import Scorer
from detext.pipeline import tf_data
from detext.train.preparation.datasets import open_datasets, records_in
from detext.train.preparation.teacher import Teacher, TeacherConfig
from detext.train.run_directory import RunDirectory

_TOLERANCE = 1e-4  # Of a score, or of its size if that is above 1.
# The documents of dev that are compared with the trained model, and those on which int8 is measured.
_COMPARED, _MEASURED = 10_000, 200_000
_BERT_COMPARED, _BERT_MEASURED = 200, 5000
_MOST_INT8_ERROR = 0.5  # Of the deviation of the float32 scores.
_NOTABLE_LOSS = 0.01


def checked_files(order: Order) -> dict[str, bytes]:
    """Returns the files of the folder by name, in the order in which to write them."""
    trained, spec = scorer_of(order.stored), order.stored.spec
    compared, measured = (_BERT_COMPARED, _BERT_MEASURED) if spec.transformer else (_COMPARED, _MEASURED)
    dev = _dev_records(order.stored, measured if order.quantize else compared)
    files = onnx_files(trained)
    exact = OnnxBackend(files, "The export")
    _check_equal(trained, exact, probes(spec) + _first(dev, compared))
    if order.quantize and not trained.model.deep:
        log.warning("This model has no embeddings and no transformer to quantize, so it stays in float32.")
    elif order.quantize:
        files = onnx_files(trained, order.quantize)
        _check_rounding(exact, OnnxBackend(files, "The export"), dev)
    return storage.bundled(files, {"step": order.stored.step})


def _dev_records(stored: Stored, documents: int) -> list[Record]:
    """Returns the first records of the run's dev data; none, with a warning, if that cannot be read."""
    args, schema = stored.spec.args.replace(test_file=""), stored.spec.schema
    try:
        if args.num_folds and not args.dev_file:
            raise DetextError("The run used folds in its place.")
        teacher = Teacher.of_run(
            narrow(args, TeacherConfig), RunDirectory(os.path.dirname(stored.path) or ".")
        )
        with quietly(), storage.scratch_folder() as scratch:
            dev = open_datasets(args, schema, scratch, teacher, needs_train=False).choosing
            return _first(records_in(tf_data.first_records(dev, documents), dev, schema), documents)
    except DetextError as error:
        log.warning(
            "Without the run's dev data, the export is checked on made-up input alone. "
            f"detext evaluate measures it on your own. {error}"
        )
        return []


def _first(records: Iterable[Record], documents: int) -> list[Record]:
    """Returns the fewest first records that have this many documents, or all."""
    taken: list[Record] = []
    for record in records:
        taken.append(record)
        if (documents := documents - record.size) <= 0:
            break
    return taken


def _check_equal(trained: Scorer, exported: OnnxBackend, records: list[Record]) -> None:
    """Compares the signals, and the scores that follow from the same signals.

    A signal that lies within rounding of a tree's threshold may fall on either side, in TensorFlow too.
    """
    size = trained.spec.args.test_batch_size
    batches = (records[start : start + size] for start in range(0, len(records), size))
    signals, scores, whole = np.hstack([_errors(trained, exported, batch) for batch in batches])
    if not (error := max(signals.max(), scores.max())) <= _TOLERANCE:
        raise DetextError(
            f"The ONNX export differs from the trained model by {error:.1e}, so nothing was written. "
            "Serve the run itself, with TensorFlow."
        )
    log.info(f"In float32, {len(scores):,} documents score as in the trained model, to within {error:.0e}.")
    if split := int((whole > _TOLERANCE).sum()):
        moved = f"rounding moves them by up to {whole.max():.2g}"
        log.warning(f"{split:,} of them lie on a tree's threshold, where {moved}.")


def _errors(trained: Scorer, exported: OnnxBackend, records: list[Record]) -> np.ndarray:
    """Returns [3, N]: the errors in the signals, in the scores from the same signals, and in the scores."""
    features = trained.featurize(trained.parse(tf.constant([record.serialize() for record in records]))[0])
    signals, scores = exported.scorer_inputs(records)["signals"], exported.score(records)
    expected = trained.forward(features)
    alike = trained.forward(features._replace(lexical=tf.constant(signals))) if trained.blender else expected
    pairs = ((signals, features.lexical), (scores, alike), (scores, expected))
    return np.stack(
        [(np.abs(one - other) / np.maximum(np.abs(other), 1)).max(1, initial=0) for one, other in pairs]
    )


def _check_rounding(exact: Backend, rounded: Backend, dev: list[Record]) -> None:
    """Prints the dev metric before and after, and refuses a model that int8 breaks."""
    spec, metric = exact.spec, exact.spec.args.pmetric
    records = dev or probes(spec)
    both = [list(in_batches(records, spec.args.test_batch_size, one.score)) for one in (exact, rounded)]
    expected, found = (np.concatenate([outputs for _, outputs in scored]) for scored in both)
    error = float(np.sqrt(np.mean(np.square(found - expected))) / max(expected.std(), _TOLERANCE))
    if dev:
        before, after = (
            StreamEvaluator(spec.schema, [metric], exact.examination).result(one).metrics[metric]
            for one in both
        )
        data = f"{len(dev):,} {spec.schema.unit}"
        say(f"dev {metric} on {data}: {_shown(before)} in float32, {_shown(after)} in int8")
        if before and before - (after or 0) > _NOTABLE_LOSS:
            log.warning("int8 loses more than usual on this model. Consider an export without --quantize.")
    moved = f"int8 moves the scores by {error:.1%} of their deviation"
    if error > _MOST_INT8_ERROR:
        raise DetextError(f"{moved}, so nothing was written. Export this model without --quantize.")
    log.info(f"{moved}.")


def _shown(metric: float | None) -> str:
    return "undefined" if metric is None else f"{metric:.4f}"
