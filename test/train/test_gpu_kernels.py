"""No op of a training step, or of scoring, would fall back from a GPU to the CPU."""

import json

import pytest
import tensorflow as tf

from detext.args.flag import flags_of, narrow
from detext.args.groups import OptimizerArgs
from detext.cluster.replicas import Replicas
from detext.export.saved_model.graphs import Graphs, _string_specs, _wide_specs, traced
from detext.model import weights
from detext.model.encoders.encoder import Setting
from detext.model.layers import Dropout
from detext.model.ranker import Ranker
from detext.model.scorer import Scorer
from detext.objectives.losses import LossConfig
from detext.objectives.ranking_losses import Lists
from detext.pipeline.batch import Inputs
from detext.registry import ENCODERS, INTERACTIONS, RANKING_LOSSES, TEACHER_LOSSES
from detext.spec.transformer import ACTIVATIONS, POOLINGS, Stage
from detext.train.loop.step import Step, StepConfig
from test.inference.cases import BERT_CONFIG, PREFIXES, SHALLOW, SPARSE, Case, as_row, make_lists
from test.model.building import Built
from test.model.encoders.test_fast_paths import MODERN, MPNET, bert
from test.model.formulas import packed
from test.train.gpu_kernels import ops_on_the_cpu

pytestmark = pytest.mark.skipif(
    not tf.test.is_built_with_cuda(), reason="This TensorFlow has no GPU kernels."
)

TEXT = "query doc_title"
EVERYTHING = "query usr_headline usrId_segment doc_title docId_brand dense_features Clicks task_id"
CASES = {
    "cnn with everything": Case(
        "ranking",
        EVERYTHING,
        SPARSE | SHALLOW | {"emb_sim_func": [*INTERACTIONS, "lexical"], "add_user_projection": True},
    ),
    "lstm": Case(
        "ranking", TEXT, {"ftr_ext": "lstm", "bidirectional": True, "num_layers": 2, "rnn_dropout": 0.1}
    ),
    "bert": Case("ranking", TEXT, {"ftr_ext": "bert", "bert_mode": "bi"}),
    "cross-encoder in bfloat16": Case(
        "ranking",
        TEXT,
        {"ftr_ext": "bert", "bert_mode": "cross", "precision": "bfloat16", "use_bert_dropout": True},
    ),
    "learned position bias, accumulated": Case(
        "ranking",
        "docId_brand dense_features",
        {"position_column_name": "position", "gradient_accumulation_steps": 3},
    ),
    "known propensities and a teacher": Case(
        "ranking",
        "dense_features",
        {
            "propensity_column_name": "chance",
            "teacher_score_column_name": "taught",
            "ltr_loss_fn": "pairwise",
        },
    ),
    "multiclass": Case("classification", "doc_title", {"ftr_ext": "lstm"}),
    "multilabel": Case("multilabel_classification", "dense_features task_id", {}),
    **{
        f"binary, {name}": Case(
            "binary_classification",
            "Clicks",
            SPARSE | {"sparse_embedding_same_ftr_combiner": "mean", "optimizer": name, "l1": 0.1, "l2": 0.1},
        )
        for name in flags_of(OptimizerArgs)["optimizer"].choices
    },
}
SLOW = {"cross-encoder in bfloat16", "learned position bias, accumulated", "multiclass"}


def spec_of(case, folder):
    ranks, flags = case.task == "ranking", {"task_type": case.task, **case.flags}
    rows = [as_row(*one, ranks) for one in make_lists(case)]
    for row in rows if ranks else []:
        places = range(len(row["label"]))
        row |= {"position": [*places], "chance": [0.5 for _ in places], "taught": [0.1 * i for i in places]}
    for role, prefix in PREFIXES.items():
        flags[f"{role}_column_names"] = [name for name in case.columns.split() if name.startswith(prefix)]
    if flags.get("ftr_ext") == "bert":
        (folder / "config.json").write_text(json.dumps(BERT_CONFIG))
        (folder / "vocab.txt").write_text("[UNK]\n[CLS]\n[SEP]\nred")
        flags |= {"bert_config_file": folder / "config.json", "vocab_file": folder / "vocab.txt"}
    return Built(folder, rows, **flags).spec


def graph_of(function, *inputs):
    return tf.function(function, autograph=False).get_concrete_function(*inputs).graph


def vector(dtype=tf.float32):
    return tf.TensorSpec([None], dtype)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in CASES]
)
def test_the_step_and_the_scores(name, tmp_path):
    spec = spec_of(CASES[name], tmp_path)
    args, scorer = spec.args, Scorer(spec, spec.args.precision)
    parts = {"loss": narrow(args, LossConfig), "optimizer": narrow(args, OptimizerArgs)}
    config = narrow(args, StepConfig, **parts, has_transformer=args.ftr_ext == "bert")
    step = Step(
        config,
        Ranker(spec, Setting(args.precision, 1, args.bert_mode == "bi")),
        Replicas(),
        scorer.batch_spec,
    )
    step.trace()
    assert ops_on_the_cpu(step._run.graph) == set()
    assert ops_on_the_cpu(scorer._score._traced.graph) == set()


def test_the_featurizer_stays_on_the_cpu(tmp_path):
    spec = spec_of(CASES["cnn with everything"], tmp_path)
    graphs, columns = Graphs(spec, Ranker(spec)), spec.schema.list_strings + spec.schema.doc_strings

    def featurize(inputs):
        featurizer = graphs.featurizer
        return featurizer.fields(inputs.strings), featurizer.signals(inputs), featurizer.scaled(inputs.wide)

    graph = traced(featurize, Inputs(_string_specs(columns), _wide_specs(spec.schema))).graph
    follow_their_inputs = ("Placeholder", "Identity", "NoOp", "ReadVariableOp")
    placed = {op.device for op in graph.get_operations() if op.type not in follow_their_inputs}
    assert placed == {"/device:CPU:0"}


def test_the_cases_have_every_encoder():
    assert {case.flags.get("ftr_ext", "cnn") for case in CASES.values()} == set(ENCODERS)


@pytest.mark.parametrize("name", [*RANKING_LOSSES, *TEACHER_LOSSES])
def test_each_loss(name):
    def gradient(lists):
        if name in TEACHER_LOSSES:
            return tf.gradients(TEACHER_LOSSES[name](lists, lists.labels), lists.scores)
        loss = RANKING_LOSSES[name]
        return tf.gradients(loss.compute(lists).total, lists.scores), loss.terms_in_each_list(lists)

    lists = Lists(vector(), vector(), vector(tf.int32), vector(), vector())
    assert ops_on_the_cpu(graph_of(gradient, lists)) == set()


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("family", [MPNET | {"activation": "gelu_new"}, MODERN | {"activation": "silu"}])
def test_what_pretrained_models_choose(family, precision):
    stages = [Stage(name, "dense", 8, name) for name in ACTIVATIONS]
    stages += [Stage(kind, kind, 8) for kind in ("norm", "unit")]
    model = bert(" ".join(POOLINGS), precision, stages=stages, unpooled=[1], **family)

    def both_ways(texts, seed):
        trained = model([texts], dropout=Dropout(seed))[0].vectors
        return tf.gradients(trained, [part for [part] in weights.variables_of(model).values()]), model(
            [texts], dropout=Dropout()
        )

    assert ops_on_the_cpu(graph_of(both_ways, packed([[1, 2], [3]]), vector(tf.int64))) == set()


@pytest.mark.parametrize(
    ("compute", "dtype", "expected"),
    [
        (tf.ragged.range, tf.int32, {"RaggedRange of int32, int64"}),
        (lambda x: tf.math.segment_sum(x, x), tf.int32, {"SegmentSum of int32"}),
        (lambda x: tf.math.segment_sum(x, [0]), tf.float32, set()),
        # These two are registered for GPUs, and run in the host's memory.
        (
            lambda x: tf.raw_ops.ParallelDynamicStitch(indices=[[0]], data=[x]),
            tf.float32,
            {"ParallelDynamicStitch of float32"},
        ),
        (tf.math.invert_permutation, tf.int32, set()),
        (
            lambda x: tf.cond(x[0] > 0, lambda: tf.math.segment_sum(x, x), lambda: x),
            tf.int32,
            {"SegmentSum of int32"},
        ),
    ],
)
def test_the_check_tells_ops_and_types_apart(compute, dtype, expected):
    assert ops_on_the_cpu(graph_of(compute, vector(dtype))) == expected
