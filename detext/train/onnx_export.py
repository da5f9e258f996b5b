"""The export format "onnx", which is written only if it scores as the trained model does."""

import os

import numpy as np

from detext import storage
from detext.args.flag import narrow
from detext.args.metric_names import AGREEMENT
from detext.console import log, quietly, say
from detext.data.lists import Lists
from detext.errors import DetextError
from detext.evaluation.stream import evaluator_for
from detext.export.comparison import TOLERANCE, Errors
from detext.export.onnx.folder import deep_layers, onnx_files
from detext.export.onnx.int8 import PRODUCTS
from detext.export.probes import probes
from detext.export.stored import ExportRequest, Stored, scorer_of
from detext.inference.keyed_lists import KeyedLists, ScoredLists
from detext.inference.onnx.backend import OnnxBackend
from detext.inference.predictor import Predictor
from detext.model.scorer import Scorer
from detext.train.preparation.datasets import open_dev
from detext.train.preparation.teacher import Teacher, TeacherConfig
from detext.train.run_directory.directory import RunDirectory

# The documents of dev that are compared with the trained model, and those on which int8 is measured.
_COMPARED, _MEASURED = 10_000, 200_000
_BERT_COMPARED, _BERT_MEASURED = 200, 5000
_SMALL_ERROR, _MOST_ERROR = 0.1, 0.5  # Of int8, as shares of the deviation of the float32 scores.
_NOTABLE_LOSS = 0.01
_NAME = "The export"


def checked_files(request: ExportRequest) -> dict[str, bytes]:
    """Returns the files of the folder by name, in the order in which to write them."""
    trained, spec = scorer_of(request.stored), request.stored.spec
    compared, measured = (_BERT_COMPARED, _BERT_MEASURED) if spec.transformer else (_COMPARED, _MEASURED)
    dev = _dev_lists(request.stored, measured if request.quantize else compared)
    samples = [probes(spec), *([_first(dev, compared)] if dev else [])]
    files = onnx_files(trained)
    exact = OnnxBackend(files, _NAME)
    _check_equal(trained, exact, samples)
    if request.quantize and not deep_layers(trained):
        log.warning("This model has no embeddings and no transformer to quantize, so it stays in float32.")
    elif request.quantize:
        files = _in_int8(trained, exact, samples[-1])
        if dev:
            _print_metric(exact, OnnxBackend(files, _NAME), dev)
    return storage.bundled(files, {"step": request.stored.step})


def _dev_lists(stored: Stored, documents: int) -> Lists | None:
    """Returns the first lists of the run's dev data; None, with a warning, if that cannot be read."""
    args = stored.spec.args
    try:
        if args.num_folds and not args.dev_file:
            raise DetextError("The run used folds in its place.")
        with quietly(), storage.scratch_folder() as scratch:
            dev = open_dev(stored.spec, scratch)
            if args.teacher and args.pmetric == AGREEMENT:
                run = RunDirectory(os.path.dirname(stored.path) or ".").as_finished()
                dev = Teacher.of_run(narrow(args, TeacherConfig), run).with_scores(dev, scratch)
            return dev.first(documents).compacted()
    except DetextError as error:
        log.warning(
            "Without the run's dev data, the export is checked on made-up input alone. "
            f"detext evaluate measures it on your own. {error}"
        )
        return None


def _first(lists: Lists, documents: int) -> Lists:
    """Returns the fewest first lists that have this many documents, or all."""
    return lists.take(np.flatnonzero(lists.document_rows.splits[:-1] < documents))


def _check_equal(trained: Scorer, exported: OnnxBackend, samples: list[Lists]) -> None:
    errors = Errors.concat(
        Errors.of(trained, batch, exported.scorer_inputs(batch)["signals"], exported.score(batch))
        for lists in samples
        for batch in lists.batches(trained.spec.args.test_batch_size)
    )
    if errors.faults.max() > TOLERANCE:
        raise DetextError(
            f"The ONNX export differs from the trained model by {errors.faults.max():.1e}, so nothing was "
            "written. Serve the run itself, with TensorFlow."
        )
    errors.log_agreement("In float32")


def _in_int8(trained: Scorer, exact: OnnxBackend, lists: Lists) -> dict[str, bytes]:
    """Returns the files for the fastest way that hardly moves the scores, or else for the most exact."""
    expected, best = Predictor(exact).outputs(lists), (np.inf, "", dict[str, bytes]())
    for way, product in PRODUCTS.items():
        files = onnx_files(trained, product)
        moves = Predictor(OnnxBackend(files, _NAME)).outputs(lists) - expected
        error = float(np.sqrt(np.square(moves).mean()) / max(expected.std(), TOLERANCE))
        best = min(best, (error, way, files))
        if error <= _SMALL_ERROR or not exact.spec.transformer:
            break
    error, way, files = best
    moved = f"int8{f', with {way},' * bool(exact.spec.transformer)} moves the scores by {error:.1%}"
    if error > _MOST_ERROR:
        raise DetextError(f"{moved} of their deviation, so nothing was written. Export without --quantize.")
    log.info(f"{moved} of their deviation.")
    return files


def _print_metric(exact: OnnxBackend, rounded: OnnxBackend, dev: Lists) -> None:
    spec, pmetric, keyed = exact.spec, exact.spec.args.pmetric, KeyedLists.of(dev)
    evaluations = [
        evaluator_for(one, [pmetric], trec_eval=False).result([ScoredLists(keyed, one.outputs(dev))])
        for one in (Predictor(exact), Predictor(rounded))
    ]
    metric = evaluations[0].deciding(pmetric)
    before, after = (one.metrics[metric] for one in evaluations)
    data = f"{len(dev):,} {spec.schema.unit}"
    say(f"dev {metric} on {data}: {_shown(before)} in float32, {_shown(after)} in int8")
    if before and before - (after or 0) > _NOTABLE_LOSS:
        log.warning("int8 loses more than usual on this model. Consider an export without --quantize.")


def _shown(metric: float | None) -> str:
    return "undefined" if metric is None else f"{metric:.4f}"
