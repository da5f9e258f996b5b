"""The commands that train or use a model, and what they print."""

import itertools
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from detext import storage
from detext.args import DetextArg
from detext.args.flag import narrow
from detext.args.groups import RANKING, InputArgs
from detext.args.metric_names import CORRECTED, DEFAULT_METRICS, METRICS
from detext.args.tune_args import TuneArgs
from detext.cli.arguments import EmbedArgs, EvaluateArgs, PredictArgs, ReportArgs
from detext.cli.outputs import check_is_no_input, replaceable
from detext.cli.tables import cell, print_comparison, print_metrics, print_result
from detext.cluster.layout import find_layout
from detext.console import log, print_table, say
from detext.errors import DetextError
from detext.inference.prediction_files import evenly_marked, holds_predictions, writer_for, written_fields
from detext.train.run import run_detext
from detext.train.run_directory.directory import REPORT, TUNING
from detext.tuning import search

if TYPE_CHECKING:
    from detext.inference.predictor import Predictor
    from detext.ingest.inputs.input import Input
    from detext.objectives.metrics import Evaluation


def train(args: DetextArg) -> None:
    """Train a model, pick the best on dev, export it and score it on test. Also: detext-train."""
    result = run_detext(args)
    if find_layout(args).is_chief:  # Launchers join the tasks' output.
        print_result(result)


def tune(args: TuneArgs) -> None:
    """Search for better flags, and train the winner. A search resumes, and processes can share one."""
    result, verdict = search.tune(args)
    print_result(result)
    say(f"\n{verdict}")
    log.info(
        f"The trials, the winning command and the search's page are in {storage.join(result.out_dir, TUNING)}"
    )


def evaluate(args: EvaluateArgs) -> None:
    """Score a trained model, or a TREC run, on labelled data."""
    if not args.model_dir:
        return _print_evaluation(_evaluate_run(args), args)
    if args.first_pass_model_dir and args.output_file:
        raise DetextError(
            "--output_file takes one ranking's metrics, and two passes give several. Remove it."
        )
    _check_inputs(args)
    predictor, data = _predictor(args)
    from detext.evaluation.stream import evaluator_for

    if predictor.first:
        return _evaluate_passes(predictor, data, args)
    evaluator = evaluator_for(predictor, args.all_metrics, args.trec_eval)
    _write_lists(evaluator.each_list(map(predictor.score, predictor.batches(data, labelled=True))), args)
    return _print_evaluation(evaluator.result(), args)


def predict(args: PredictArgs) -> None:
    """Score new data with a trained model. It needs no labels."""
    write = writer_for(args.output_file, rankings=not (args.probabilities or args.explain))
    if len(args.rerank_top) > 1:
        raise DetextError("--rerank_top takes one number here. detext evaluate compares several.")
    _check_inputs(args)
    path = replaceable(args.output_file, "predictions of detext predict", holds_predictions)
    predictor, data = _predictor(args)
    rows = predictor.predictions(predictor.batches(data, labelled=False), args.probabilities, args.explain)
    if args.explain and predictor.explainer.cost > 1:
        log.info(f"Each explanation takes {predictor.explainer.cost:,} scores.")
    looks_keys_up = data.side_files() or args.document_vectors_file
    count = write(evenly_marked(rows) if looks_keys_up else rows, path)
    log.info(f"Wrote {count:,} predictions to {args.output_file}")


def embed(args: EmbedArgs) -> None:
    """Encode documents ahead of time, so that ranking them needs to encode only the query."""
    if not args.output_file.lower().endswith(".parquet"):
        raise DetextError(f"--output_file {args.output_file} must end in .parquet.")
    _check_inputs(args)
    from detext.inference.vector_files import is_from_embed

    path = replaceable(args.output_file, "vectors of detext embed", is_from_embed)
    from detext.inference import embedding
    from detext.inference.loading import BackendConfig, load_split_backend
    from detext.inference.model_input import model_input

    backend = load_split_backend(args.model_dir, narrow(args, BackendConfig))
    data = model_input(args.input_file, backend.spec.args, args.given_of(InputArgs))
    count = embedding.embed(backend, data, path)
    log.info(f"Wrote the vectors of {count:,} documents to {args.output_file}")


def report(args: ReportArgs) -> None:
    """Rebuild a run's report, or compare the first run with the others."""
    from detext.report import page
    from detext.report.comparison import compare, with_rivals
    from detext.train.results.stored_evidence import evidence_of

    runs = [storage.admit(folder) for folder in args.run_dirs]
    path = storage.admit(args.output_file) or (
        storage.join(runs[0], REPORT) if len(runs) == 1 else "comparison.html"
    )
    target = replaceable(path, "a report of DeText", page.is_report)
    evidence = with_rivals(evidence_of(runs[0]), {run: evidence_of(run) for run in runs[1:]})
    comparison = compare(evidence)
    storage.write_bytes(target, page.render(comparison).encode())
    print_comparison(comparison.summary())
    log.info(f"Wrote {path}")


def _predictor(args: EvaluateArgs | PredictArgs) -> tuple["Predictor", "Input"]:
    """Returns the model and the input that the flags name."""
    vectors, first = args.document_vectors_file, args.first_pass_model_dir
    if args.rerank_top and not first:
        raise DetextError("--rerank_top needs --first_pass_model_dir, the model that picks the documents.")
    from detext.inference.loading import BackendConfig, load_predictor

    top = (*args.rerank_top, 10)[0]
    predictor = load_predictor(args.model_dir, vectors, first, top, narrow(args, BackendConfig))
    return predictor, predictor.input(args.input_file, args.given_of(InputArgs))


def _check_inputs(args: EmbedArgs | EvaluateArgs | PredictArgs) -> None:
    """Checks, before the slow imports, that the inputs exist and that none is the output."""
    vectors = getattr(args, "document_vectors_file", "")
    check_is_no_input(
        args.output_file, [args.input_file, args.run_file, args.corpus_file, args.queries_file, vectors]
    )


def _evaluate_run(args: EvaluateArgs) -> "Evaluation":
    """Evaluates the TREC run in --run_file against the qrels in --input_file."""
    from detext.evaluation.stream import StreamEvaluator
    from detext.evaluation.trec_run import read_run

    if not args.run_file or args.first_pass_model_dir or args.document_vectors_file:
        raise DetextError(
            "--model_dir is required, unless --input_file is qrels for the scores in --run_file."
        )
    _check_inputs(args)
    training = args.as_training()
    schema, stream = read_run(args.input_file, training)
    metrics = training.all_metrics or DEFAULT_METRICS[schema.task]
    evaluator = StreamEvaluator(schema, metrics, None, args.trec_eval)
    _write_lists(evaluator.each_list(stream), args)
    return evaluator.result()


def _write_lists(rows: Iterator[dict[str, Any]], args: EvaluateArgs) -> None:
    """Consumes the lists' metrics, and writes them to --output_file if that is given."""
    if not args.output_file:
        for _ in rows:
            pass
        return
    write, first = writer_for(args.output_file, rankings=False), list(itertools.islice(rows, 1))

    def is_own(path: str) -> bool:
        fields = written_fields(path) or []
        names = {name.partition("@")[0].removeprefix(CORRECTED) for name in fields[1:]}
        # A classifier's rows hold only the uid, and so might a user's.
        return fields in map(list, first) or (fields[:1] == ["uid"] and set() < names <= {*METRICS[RANKING]})

    write(itertools.chain(first, rows), replaceable(args.output_file, "metrics of detext evaluate", is_own))


def _evaluate_passes(predictor: "Predictor", data: "Input", args: EvaluateArgs) -> None:
    from detext.evaluation.passes import compare_passes

    results, timed = compare_passes(predictor, data, args.rerank_top, args.all_metrics, args.trec_eval)
    if args.json:
        return say(json.dumps(results))
    columns = list(results["first pass alone"])
    rows = [
        [name, *(cell(found[c], 1 if c.endswith("_ms") else 4) for c in columns)]
        for name, found in results.items()
    ]
    print_table(["reranked", *columns], rows)
    return log.info(f"Times are for one list at a time, over the first {timed}.")


def _print_evaluation(evaluation: "Evaluation", args: EvaluateArgs) -> None:
    left_out = f" {evaluation.left_out:,} with nothing relevant are left out." if evaluation.left_out else ""
    log.info(f"Scored {evaluation.lists:,} records.{left_out}")
    if args.json:
        say(json.dumps(evaluation.metrics))
    else:
        print_metrics({"value": evaluation.metrics})
