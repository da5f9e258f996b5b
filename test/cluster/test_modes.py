"""Every mode trains, and the synchronous ones take the steps of one machine."""

import json
import re
import sys

import pytest

from detext import load_model
from detext.train.run_directory.directory import RunDirectory
from test.cluster.harness import (
    BASE,
    HOROVODRUN,
    MATCHING,
    argv_of,
    assert_same_state,
    free_addresses,
    metrics_of,
    newest,
    pretrained_ranker,
    tiny_bert,
)
from test.support import ROOT, SAMPLES, read_jsonl, train, write_jsonl

pytestmark = pytest.mark.cluster
against_one_machine = pytest.mark.xdist_group("alone")  # Its runs are trained once.

# AdamW, embeddings, lists of uneven length, and a norm so low that every step is clipped.
EXACT = {"dropout": 0, "max_gradient_norm": 0.05, "num_warmup_steps": 0, "num_eval_rounds": 1} | MATCHING
BRIEF = {"num_train_steps": 4, "num_eval_rounds": 1}
LSTM = {"ftr_ext": "lstm", "rnn_dropout": 0.1}

RUN_EACH = """
import json, sys, tensorflow as tf
from detext.run_detext import main
if "mirrored" in sys.argv[1]:
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2)
for argv in json.loads(sys.argv[1]):
    main(["detext-train", *argv])
"""


@pytest.fixture(scope="module")
def three_lists(tmp_path_factory):
    return write_jsonl(tmp_path_factory.mktemp("dev") / "dev.jsonl", read_jsonl(SAMPLES / "test.jsonl")[:3])


@pytest.fixture(scope="module")
def alone(tmp_path_factory, three_lists):
    folder = tmp_path_factory.mktemp("alone")
    train(folder, **BASE | EXACT | {"train_batch_size": 16, "num_train_steps": 20, "dev_file": three_lists})
    return folder


def assert_equals_one_machine(run, alone):
    assert_same_state(run, alone, 1e-5)
    assert metrics_of(run)["lists"]["dev"]["total"] == 3
    assert metrics_of(run)["dev"] == pytest.approx(metrics_of(alone)["dev"])


@pytest.fixture(scope="module")
def taught(tmp_path_factory, alone):
    """Flags for a run on clicks with a teacher, and the folder of one machine's."""
    folder = tmp_path_factory.mktemp("taught")
    rows = [row | {"position": list(range(len(row["label"])))} for row in read_jsonl(BASE["train_file"])]
    file = write_jsonl(folder / "clicks.jsonl", rows)
    flags = {"train_file": file, "dev_file": file, "position_column_name": "position", "teacher": alone}
    flags |= EXACT | {"num_train_steps": 4, "emb_sim_func": "inner", "test_batch_size": 40, "report": True}
    train(folder / "run", **BASE | flags | {"train_batch_size": 16})
    return flags, folder / "run"


def assert_taught_alike(run, alone):
    assert_same_state(run, alone, 1e-5)
    found, expected = (metrics_of(one)["comparison"]["baselines"]["BM25"] for one in (run, alone))
    assert (found["model"], found["baseline"]) == pytest.approx(
        (expected["model"], expected["baseline"]), abs=1e-4
    )


def assert_trained(run, steps):
    """The encoder's weights have had gradients, and the export scores as the run said."""
    state = newest(run)
    moments = [values for name, values in state.weights.items() if name.startswith("optimizer/deep/encoder")]
    assert state.step == steps and sum(values.any() for values in moments) > len(moments) / 2
    assert load_model(run).evaluate(BASE["dev_file"]).metrics == pytest.approx(metrics_of(run)["dev"])


@against_one_machine
def test_mirrored(tasks, tmp_path, alone, three_lists, taught):
    runs = {
        "taught": taught[0],
        "cnn": EXACT | {"num_train_steps": 20, "dev_file": three_lists},
        "lstm": BRIEF | LSTM | {"gradient_accumulation_steps": 2},
        "bert": BRIEF | tiny_bert(tmp_path),
        "ranker": BRIEF | pretrained_ranker(tmp_path),
    }
    commands = [
        argv_of(tmp_path / name, distribution_strategy="mirrored", **flags) for name, flags in runs.items()
    ]
    tasks.spawn("alone", [sys.executable, "-c", RUN_EACH, json.dumps(commands)])
    tasks.assert_all_end_with(0)
    assert "Training on 2 replicas" in tasks.log("alone")
    assert_equals_one_machine(tmp_path / "cnn", alone)
    assert_taught_alike(tmp_path / "taught", taught[1])
    assert_trained(tmp_path / "lstm", 4)
    assert_trained(tmp_path / "bert", 4)
    assert_trained(tmp_path / "ranker", 4)


@against_one_machine
def test_multi_worker(tasks, tmp_path, alone, three_lists):
    flags = EXACT | {"num_train_steps": 20, "dev_file": three_lists, "test_batch_size": 2}
    tasks.start_all(free_addresses(worker=2), argv_of(tmp_path, **flags), fork=False)
    tasks.assert_all_end_with(0)
    assert_equals_one_machine(tmp_path, alone)
    assert (tmp_path / "eval_log.txt").read_text().count("Step 20 dev") == 1


@against_one_machine
def test_workers_and_servers_learn_from_clicks_and_a_teacher_that_only_the_chief_loads(
    tasks, tmp_path, taught
):
    tasks.start_all(free_addresses(worker=2), argv_of(tmp_path / "workers", **taught[0]), fork=False)
    tasks.assert_all_end_with(0)
    assert_taught_alike(tmp_path / "workers", taught[1])
    assert "The teacher" in tasks.log("worker-0") and "The teacher" not in tasks.log("worker-1")
    tasks.start_all(free_addresses(worker=2, ps=1), argv_of(tmp_path / "servers", **taught[0]))
    tasks.assert_all_end_with(0)
    assert newest(tmp_path / "servers").weights["position_bias/slope"].any()


@against_one_machine
def test_horovod_divides_the_steps(tasks, horovod, tmp_path, alone, three_lists):
    flags = EXACT | {"num_train_steps": 40, "dev_file": three_lists}  # Rank 1 gets no dev batch.
    tasks.spawn("ranks", [ROOT / "run_scripts/run_horovod.sh", "--np", "2", *argv_of(tmp_path, **flags)])
    tasks.assert_all_end_with(0)
    assert_equals_one_machine(tmp_path, alone)
    assert tasks.log("ranks").count("best by dev") == 1  # The last line of the closing table.


@against_one_machine
def test_horovod_is_found_by_itself_and_trains_lstm_and_bert(tasks, horovod, tmp_path, taught):
    commands = [
        argv_of(tmp_path / "taught", **taught[0] | {"num_train_steps": 8}),
        argv_of(tmp_path / "lstm", **BRIEF | LSTM),
        argv_of(tmp_path / "bert", **BRIEF | tiny_bert(tmp_path)),
    ]
    tasks.spawn("ranks", [*HOROVODRUN, sys.executable, "-c", RUN_EACH, json.dumps(commands)])
    tasks.assert_all_end_with(0)
    assert_taught_alike(tmp_path / "taught", taught[1])
    assert_trained(tmp_path / "lstm", 2)
    assert_trained(tmp_path / "bert", 2)


def test_trees_are_fitted_once_and_alike_in_every_mode(tasks, horovod, tmp_path):
    shop = {f"{split}_file": SAMPLES / f"shop/{split}.tsv" for split in ("train", "dev")}
    flags = shop | BRIEF | MATCHING | {"corpus_file": SAMPLES / "shop/catalogue.jsonl", "trees": True}
    tasks.start_all(free_addresses(worker=2), argv_of(tmp_path / "workers", **flags), fork=False)
    tasks.assert_all_end_with(0)
    assert "Boosting" in tasks.log("worker-0") and "Boosting" not in tasks.log("worker-1")
    tasks.spawn(
        "ranks", [ROOT / "run_scripts/run_horovod.sh", "--np", "2", *argv_of(tmp_path / "ranks", **flags)]
    )
    tasks.assert_all_end_with(0)
    tasks.start_all(
        free_addresses(chief=1, worker=1, ps=1, evaluator=1), argv_of(tmp_path / "servers", **flags)
    )
    tasks.assert_all_end_with(0)
    assert "Boosting" in tasks.log("evaluator-0")
    expected = RunDirectory(str(tmp_path / "workers")).best.newest().weights["blend/thresholds"]
    assert len(expected)
    for name in ("ranks", "servers"):
        assert (
            RunDirectory(str(tmp_path / name)).best.newest().weights["blend/thresholds"].tolist()
            == expected.tolist()
        )
    # Each worker scored its share of dev with the chief's trees.
    found = load_model(tmp_path / "workers").evaluate(flags["dev_file"], corpus_file=flags["corpus_file"])
    assert found.metrics == pytest.approx(metrics_of(tmp_path / "workers")["dev"])


def test_the_chief_trains_the_folds_as_one_machine_would_and_an_evaluator_reports_them(tasks, tmp_path):
    flags = EXACT | BRIEF | {"num_folds": 2, "dev_file": "", "emb_sim_func": "inner"}
    expected = train(tmp_path / "alone", **BASE | flags | {"train_batch_size": 16}).cv["ndcg@10"]["folds"]
    cluster, argv = free_addresses(worker=2, evaluator=1), argv_of(tmp_path / "run", **flags, report=True)
    tasks.start_all(cluster, argv, fork=False)
    tasks.assert_all_end_with(0)
    assert metrics_of(tmp_path / "run")["cv"]["ndcg@10"]["folds"] == pytest.approx(expected, abs=1e-4)
    assert metrics_of(tmp_path / "run")["comparison"]["split"] == "out-of-fold"
    assert_same_state(tmp_path / "run", tmp_path / "alone", 1e-5)


def test_an_evaluator_scores_a_last_step_between_intervals(tasks, tmp_path):
    flags = LSTM | {"num_train_steps": 3, "steps_per_eval": 2, "test_file": BASE["dev_file"], "report": True}
    tasks.spawn("cluster", [ROOT / "run_scripts/run_local_cluster.sh", *argv_of(tmp_path, **flags)])
    tasks.assert_all_end_with(0)
    assert re.findall(r"Step (\d+) dev", (tmp_path / "eval_log.txt").read_text()) == ["2", "3"]
    assert " dev: " not in (tmp_path / "logging.txt").read_text()
    assert metrics_of(tmp_path)["test"] == metrics_of(tmp_path)["dev"]
    assert "<figcaption>Loss" in (tmp_path / "report.html").read_text()
    assert_trained(tmp_path, 3)


def test_an_evaluator_that_only_its_own_config_lists(tasks, tmp_path):
    cluster = free_addresses(worker=2, evaluator=1)
    argv = argv_of(tmp_path / "run", **BRIEF | tiny_bert(tmp_path))
    tasks.start("evaluator-0", cluster, argv)
    tasks.start_all({"worker": cluster["worker"]}, argv, fork=False)
    tasks.assert_all_end_with(0)
    assert "Exported" in tasks.log("evaluator-0")
    assert_trained(tmp_path / "run", 4)


def test_an_unlisted_evaluator_outrun_by_checkpoints_stops_training_early(tasks, tmp_path):
    cluster = free_addresses(chief=1)
    flags = {"num_train_steps": 10**5, "steps_per_eval": 1, "keep_checkpoint_max": 1, "learning_rate": 0}
    argv = argv_of(tmp_path, early_stopping_patience=3, **flags)
    tasks.start("evaluator-0", cluster, argv)
    tasks.start("chief-0", cluster, argv)
    tasks.assert_all_end_with(0)
    assert "Stopped early" in tasks.log("chief-0")
    last = newest(tmp_path).step
    assert metrics_of(tmp_path)["train"]["steps"] == last < 10**5
    assert f"Step {last:,} dev" in (tmp_path / "eval_log.txt").read_text()


def test_parameter_servers_share_a_large_table_and_one_machine_resumes(tasks, tmp_path):
    flags = LSTM | MATCHING | {"num_units": 160, "num_train_steps": 6, "num_eval_rounds": 2}
    tasks.start_all(free_addresses(worker=3, ps=2), argv_of(tmp_path, **flags))
    tasks.assert_all_end_with(0)
    assert "deep/encoder/words is split over 2 servers" in tasks.log("worker-0")
    assert_trained(tmp_path, 6)
    assert train(tmp_path, **BASE | flags | {"num_train_steps": 8, "resume_training": True}).steps == 8


@pytest.mark.parametrize("model", [tiny_bert, pretrained_ranker])
def test_parameter_servers_with_an_evaluator_train_bert(model, tasks, tmp_path):
    argv = argv_of(tmp_path / "run", **BRIEF | model(tmp_path))
    tasks.spawn("cluster", [ROOT / "run_scripts/run_local_cluster.sh", "--ps", "1", *argv])
    tasks.assert_all_end_with(0)
    assert_trained(tmp_path / "run", 4)
