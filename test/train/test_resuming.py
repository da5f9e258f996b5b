"""Resuming destroys nothing, and keeps a true record of the data."""

import contextlib
import json
import shutil
from pathlib import Path

import pytest

from detext import DetextArg, DetextError, load_model, storage
from detext.train.preparation.job import prepare
from detext.train.run_directory import provenance
from detext.train.run_directory.checkpoints import Checkpoint
from detext.train.run_directory.directory import RunDirectory
from test.stored import contents, put, resume, stored  # noqa: F401
from test.support import ROOT, read_jsonl, train, write_jsonl

pytestmark = pytest.mark.usefixtures("stored")

ROWS = read_jsonl(ROOT / "test/fixtures/format-1/data.jsonl")


def hparams(run="cnn"):
    return json.loads(Path(run, "hparams").read_text())


def trained_on(run="cnn"):
    return [(one["path"], one["after_step"]) for one in hparams(run)["data"] if one["flag"] == "train_file"]


def warnings(logged):
    return "\n".join(line for line in logged if line.startswith("warning"))


def refused(message, call=resume):
    before = contents()
    with pytest.raises(DetextError, match=message):
        call()
    assert contents() == before


@pytest.mark.slow
def test_others_files_outlast_resuming_exporting_and_pruning():
    names = ["NOTES.md", "report.html", "export/NOTES.md", "export/variables/variables.bak", "export/mine/a"]
    names += ["checkpoints/step-2/notes", "checkpoints/best-2/notes", "checkpoints/step-2.zip"]
    names += ["checkpoints/step-2.bak/weights.safetensors", "checkpoints/step-9/a", "summaries/train/notes"]
    for name in names:
        put(f"cnn/{name}")
    assert resume("--keep_checkpoint_max=1", steps=4).comparison
    assert [Path("cnn", name).read_text() for name in names] == ["mine"] * len(names)
    assert RunDirectory("cnn").checkpoints.steps() == [4] and load_model("cnn")
    assert not Path("cnn/checkpoints/step-2/weights.safetensors").exists()


@pytest.mark.parametrize("name", ["export.partial", "export.spare", "checkpoints/step-3"])
def test_a_file_in_the_way_is_refused(name):
    put(f"cnn/{name}")
    refused(f"holds {name}")


@pytest.mark.slow
@pytest.mark.parametrize("is_resumed", [True, False])
def test_a_folder_for_unfinished_work_is_the_runs_whatever_a_library_left_in_it(is_resumed):
    for folder in ("checkpoints/step-70", "checkpoints/best-1", "export"):
        put(f"cnn/{folder}.partial/.tmpd48FFC")
        put(f"cnn/{folder}.partial/any/other name")
    result = resume("--noreport", steps=3) if is_resumed else train("cnn", num_train_steps=3)
    assert result.steps == 3 and not list(Path("cnn").rglob("*.partial"))


@pytest.mark.parametrize("name", ["export/variables/variables.bak", "report.html"])
def test_a_new_run_refuses_files_that_only_look_like_a_runs(name):
    put(f"cnn/{name}")
    refused(f"holds {name}", lambda: train("cnn"))


@pytest.mark.parametrize(
    "removed",
    [
        "checkpoints",
        "checkpoints/model.json checkpoints/step-2 checkpoints/best-2",
        "checkpoints/step-2",
        "checkpoints/model.json",
        "checkpoints metrics.json report.html evidence.json.gz summaries logging.txt eval_log.txt",
        "checkpoints/step-2 export metrics.json",
        "checkpoints/model.json export metrics.json",
    ],
)
def test_a_run_without_its_checkpoints_is_not_cleared(removed):
    for name in removed.split():
        storage.remove(f"cnn/{name}")
    refused("Cannot resume cnn without .* Nothing was touched")


@pytest.mark.slow
def test_a_run_killed_before_its_first_checkpoint_starts_again(logged):
    for name in ("export", "metrics.json", "checkpoints/best-2"):
        storage.remove(f"cnn/{name}")
    Path("cnn/checkpoints/step-2").rename("cnn/checkpoints/step-2.partial")
    put("cnn/checkpoints/notes")
    assert resume("--noreport", steps=1).steps == 1 and not any("Resuming" in line for line in logged)
    assert Path("cnn/checkpoints/notes").read_text() == "mine"


def test_a_run_killed_while_it_cleared_another_starts_again(monkeypatch, tmp_path):
    remove = storage.remove

    def killed(path):
        if path.endswith("checkpoints"):
            raise KeyboardInterrupt
        remove(path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(storage, "remove", killed)
        RunDirectory("cnn").clear()
    args = DetextArg.__from_argv__(["@cnn.flags", "--resume_training"])
    assert Path("cnn/checkpoints").exists()
    with contextlib.ExitStack() as cleanup:
        assert not prepare(args, RunDirectory("cnn"), str(tmp_path), cleanup).is_resumed


@pytest.mark.slow
def test_without_the_best_checkpoint_a_worse_model_does_not_replace_the_export():
    run = RunDirectory("cnn")
    last = run.checkpoints.newest()
    run.checkpoints.save(Checkpoint(3, {name: 0 * one for name, one in last.weights.items()}, {"lists": 96}))
    shutil.rmtree("cnn/checkpoints/best-2")
    assert resume("--noreport", steps=3).best_step == 2
    scores = [row["score"] for row in load_model("cnn").predict("data.jsonl")]
    assert scores == pytest.approx([row["score"] for row in read_jsonl("cnn.jsonl")], abs=1e-5)


@pytest.mark.parametrize("path", ["other.jsonl", "data.jsonl"])
def test_a_finished_run_of_the_first_release_refuses_other_data(path):
    write_jsonl(path, ROWS[1:])
    refused(f"--train_file {path} is not the data that the run read", lambda: resume(f"--train_file={path}"))


@pytest.mark.slow
def test_data_that_cannot_be_compared_is_not_recorded_as_the_models(logged):
    Path("cnn/evidence.json.gz").unlink()
    Path("data.jsonl").rename("moved.jsonl")
    command = hparams()["command"]
    resume("--train_file=moved.jsonl", "--dev_file=moved.jsonl", "--learning_rate=0.5", "--noreport")
    assert "--train_file moved.jsonl may not be the data that the run read from data.jsonl" in warnings(
        logged
    )
    recorded = [hparams()[name] for name in ("train_file", "dev_file", "learning_rate", "command")]
    assert recorded == ["data.jsonl", "moved.jsonl", 0.3, command]
    assert (
        json.loads(Path("cnn/export/assets.extra/model.json").read_text())["args"]["train_file"]
        == "data.jsonl"
    )


@pytest.mark.slow
def test_changes_are_told_by_content_and_recorded(logged):
    rows = [{"query": "red", "doc_text": ["red", "blue"], "label": [n % 2, 1 - n % 2]} for n in range(9)]
    flags = {"train_file": "a", "dev_file": "dev", "test_file": "test", "vocab_file": "words"}
    flags |= {"emb_sim_func": "inner", "num_train_steps": 2, "resume_training": True, "learning_rate": 0}
    for name in ("a", "dev", "test"):
        write_jsonl(name, rows)
    put("words", "red\nblue\n")
    train("run", **flags)

    write_jsonl("a", rows[::-1][:8] + rows[1:2])  # The same size and number of lists.
    refused("--train_file a is not the data .* raise --num_train_steps", lambda: train("run", **flags))

    write_jsonl("moved", rows)
    shutil.move("words", "moved_words")
    train("run", **flags | {"train_file": "moved", "vocab_file": "moved_words"})
    assert not warnings(logged) and trained_on("run") == [("moved", 0)]

    write_jsonl("dev", rows[:5])
    write_jsonl("test", rows[:3])
    put("words", "blue\nred\n")
    assert train("run", **flags | {"num_train_steps": 3, "report": True}).steps == 3
    for said in (
        "--train_file a is not the data that the run read from moved. The steps after 2",
        "--dev_file dev is not the data that the run read. Earlier dev metrics are not comparable",
        "--test_file test is not",
        "--vocab_file words has changed",
        "The best model is that of step 2, so it owes nothing to the steps after 2",
    ):
        assert said in warnings(logged)
    assert trained_on("run") == [("moved", 0), ("a", 2)]
    assert "train, after step 2" in Path("run/report.html").read_text()


def test_a_run_that_stopped_early_refuses_other_data():
    run = RunDirectory("cnn")
    run.checkpoints.save(run.checkpoints.newest()._replace(step=4))
    write_jsonl("other.jsonl", ROWS[1:])
    flags = ["--train_file=other.jsonl", "--num_eval_rounds=5", "--early_stopping_patience=1"]
    refused("has ended at step 4", lambda: resume(*flags, steps=10))


def test_data_that_led_to_no_checkpoint_leaves_the_record(logged):
    first, second = (provenance.Entry("train_file", name, step, name) for name, step in (("a", 0), ("b", 5)))
    again = provenance.Entry("train_file", "a", 5, "a")
    assert provenance.continued([first, second], [again], will_train=True) == [first] and not logged


def test_moved_data_is_no_change_to_a_run_of_the_first_release(tmp_path, logged):
    Path("data.jsonl").rename("moved")
    args = DetextArg.__from_argv__(
        ["@cnn.flags", "--resume_training", "--train_file=moved", "--dev_file=moved"]
    )
    with contextlib.ExitStack() as cleanup:
        job = prepare(args, RunDirectory("cnn"), str(tmp_path), cleanup)
    record = provenance.continued(job.record, provenance.entries_of(job.args, job.data.by_name(), 2), False)
    assert [(one.path, one.after_step) for one in record] == [("moved", 0)] * 2 and not warnings(logged)
