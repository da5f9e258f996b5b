"""The export format "onnx", which is written only if it scores as the trained model does."""

import os
from collections.abc import Iterable, Iterator

import numpy as np

from detext import storage
from detext.args.flag import narrow
from detext.args.metric_names import AGREEMENT
from detext.console import log, quietly, say
from detext.errors import DetextError
from detext.evaluation.probes import probes
from detext.evaluation.stream import StreamEvaluator
from detext.export.onnx.folder import onnx_files
from detext.export.onnx.int8 import PRODUCTS
from detext.export.stored import ExportRequest, Stored, scorer_of
from detext.inference.backend import Backend
from detext.inference.keyed_lists import KeyedLists, ScoredLists
from detext.inference.onnx.backend import OnnxBackend
from detext.inference.predictions import batches
from detext.ingest.records.record import Record
from detext.ingest.records.tabulating import lists_of, records_of
from detext.model.scorer import Scorer
from detext.pipeline.feeds import with_signals
from detext.train.preparation.datasets import open_dev
from detext.train.preparation.teacher import Teacher, TeacherConfig
from detext.train.run_directory.directory import RunDirectory

_TOLERANCE = 1e-4  # Of a score, or of its size if that is above 1.
# The documents of dev that are compared with the trained model, and those on which int8 is measured.
_COMPARED, _MEASURED = 10_000, 200_000
_BERT_COMPARED, _BERT_MEASURED = 200, 5000
_SMALL_ERROR, _MOST_ERROR = 0.1, 0.5  # Of int8, as shares of the deviation of the float32 scores.
_NOTABLE_LOSS = 0.01
_NAME = "The export"


def checked_files(order: ExportRequest) -> dict[str, bytes]:
    """Returns the files of the folder by name, in the order in which to write them."""
    trained, spec = scorer_of(order.stored), order.stored.spec
    compared, measured = (_BERT_COMPARED, _BERT_MEASURED) if spec.transformer else (_COMPARED, _MEASURED)
    dev = _dev_records(order.stored, measured if order.quantize else compared)
    files = onnx_files(trained)
    exact = OnnxBackend(files, _NAME)
    _check_equal(trained, exact, probes(spec) + _first(dev, compared))
    if order.quantize and not trained.model.deep:
        log.warning("This model has no embeddings and no transformer to quantize, so it stays in float32.")
    elif order.quantize:
        files = _in_int8(trained, exact, _first(dev, compared) or probes(spec))
        _print_metric(exact, OnnxBackend(files, _NAME), dev)
    return storage.bundled(files, {"step": order.stored.step})


def _dev_records(stored: Stored, documents: int) -> list[Record]:
    """Returns the first records of the run's dev data; none, with a warning, if that cannot be read."""
    args, schema = stored.spec.args, stored.spec.schema
    try:
        if args.num_folds and not args.dev_file:
            raise DetextError("The run used folds in its place.")
        with quietly(), storage.scratch_folder() as scratch:
            dev = open_dev(stored.spec, scratch)
            if args.teacher and args.pmetric == AGREEMENT:
                run = RunDirectory(os.path.dirname(stored.path) or ".").as_finished()
                dev = Teacher.of_run(narrow(args, TeacherConfig), run).with_scores(dev, scratch)
            return list(records_of(dev.first(documents), schema))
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
    signals, scores, whole = np.hstack(
        [_errors(trained, exported, batch) for batch in batches(records, size)]
    )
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
    lists = lists_of(records, trained.schema)
    signals, scores = exported.scorer_inputs(lists)["signals"], exported.score(lists)
    expected = trained.outputs(lists)
    alike = trained.outputs(with_signals(lists, signals)) if trained.blend else expected
    pairs = ((signals, trained.featurizer.signals(lists)), (scores, alike), (scores, expected))
    return np.stack(
        [(np.abs(one - other) / np.maximum(np.abs(other), 1)).max(1, initial=0) for one, other in pairs]
    )


def _in_int8(trained: Scorer, exact: Backend, records: list[Record]) -> dict[str, bytes]:
    """Returns the files for the fastest way that hardly moves the scores, or else for the most exact."""
    expected, best = _outputs(exact, records), (np.inf, "", dict[str, bytes]())
    for way, product in PRODUCTS.items():
        files = onnx_files(trained, product)
        moves = _outputs(OnnxBackend(files, _NAME), records) - expected
        error = float(np.sqrt(np.square(moves).mean()) / max(expected.std(), _TOLERANCE))
        best = min(best, (error, way, files))
        if error <= _SMALL_ERROR or not exact.spec.transformer:
            break
    error, way, files = best
    moved = f"int8{f', with {way},' * bool(exact.spec.transformer)} moves the scores by {error:.1%}"
    if error > _MOST_ERROR:
        raise DetextError(f"{moved} of their deviation, so nothing was written. Export without --quantize.")
    log.info(f"{moved} of their deviation.")
    return files


def _print_metric(exact: Backend, rounded: Backend, dev: list[Record]) -> None:
    if not dev:
        return
    spec, pmetric = exact.spec, exact.spec.args.pmetric
    found = [
        StreamEvaluator(spec.schema, [pmetric], one.examination, trained=spec.grades).result(
            _scored(one, dev)
        )
        for one in (exact, rounded)
    ]
    metric = found[0].deciding(pmetric)
    before, after = (one.metrics[metric] for one in found)
    data = f"{len(dev):,} {spec.schema.unit}"
    say(f"dev {metric} on {data}: {_shown(before)} in float32, {_shown(after)} in int8")
    if before and before - (after or 0) > _NOTABLE_LOSS:
        log.warning("int8 loses more than usual on this model. Consider an export without --quantize.")


def _scored(backend: Backend, records: list[Record]) -> Iterator[ScoredLists]:
    for batch in batches(records, backend.spec.args.test_batch_size):
        lists = lists_of(batch, backend.spec.schema)
        yield ScoredLists(KeyedLists.by_position(lists), backend.score(lists))


def _outputs(backend: Backend, records: list[Record]) -> np.ndarray:
    return np.concatenate([outputs for _, outputs in _scored(backend, records)])


def _shown(metric: float | None) -> str:
    return "undefined" if metric is None else f"{metric:.4f}"
