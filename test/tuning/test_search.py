"""`detext tune` from start to end, in one process and in several."""

import csv
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from detext import load_model
from detext.cli.main import main
from detext.pipeline import opening
from detext.train.loop.evaluator import Evaluator
from test.cluster.harness import wait_until
from test.priced import priced_lists
from test.stored import put, refusal
from test.support import write_jsonl

# The default starts badly and learns nothing, so that there is something to find.
FLAGS = "--train_file train.jsonl --dev_file dev.jsonl --test_file test.jsonl --notrees"
FLAGS += " --dense_ftrs_column_names price rating"
FLAGS += " --num_train_steps 12 --num_eval_rounds 6 --learning_rate 0 --random_seed 5 --out_dir run"
TUNE = f"tune {FLAGS} --ranges learning_rate=0.00001:0.1 num_hidden=0,4"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("train", "dev", "test")):
        write_jsonl(f"{name}.jsonl", priced_lists(60, seed))
    return tmp_path


def trials():
    with open("run/tuning/trials.csv", newline="") as file:
        return list(csv.DictReader(file))


def metrics(run="run"):
    with open(f"{run}/metrics.json") as file:
        return json.load(file)


def start(words):
    return subprocess.Popen(
        [sys.executable, "-m", "detext", *words.split()], stderr=subprocess.PIPE, text=True
    )


def test_a_search_ends_as_the_run_of_its_winner(folder, monkeypatch, capsys):
    converted, scored, convert, score = [], [], opening.read_lists, Evaluator.score
    monkeypatch.setattr(
        opening, "read_lists", lambda data, *more: converted.append(data.origin) or convert(data, *more)
    )
    monkeypatch.setattr(
        Evaluator, "score", lambda self, one: scored.append(self._source.origin) or score(self, one)
    )
    main(f"{TUNE} --num_trials 9".split())
    assert sorted(converted) == ["dev.jsonl", "test.jsonl", "train.jsonl"] and scored.count("test.jsonl") == 1
    assert "which is more than noise" in capsys.readouterr().out

    rows, found = trials(), metrics()
    assert len(rows) == 9 and {row["state"] for row in rows} == {"complete", "pruned"}
    assert (rows[0]["note"], rows[0]["learning_rate"], rows[0]["num_hidden"]) == ("the default", "0.0", "64")
    assert found["dev"]["ndcg@10"] == pytest.approx(max(float(row["ndcg@10"]) for row in rows))
    assert load_model("run").evaluate("test.jsonl").metrics == pytest.approx(found["test"])
    page = (folder / "run/tuning/report.html").read_text()
    assert page.index('<th scope="row">learning_rate') < page.index('<th scope="row">num_hidden')

    scored.clear()
    main(f"{TUNE} --num_trials 9".split())  # Nothing is left to do.
    assert trials() == rows and not scored
    assert "--num_train_steps was 12 and is 13" in refusal(
        f"{TUNE} --num_trials 9 --num_train_steps 13", capsys
    )

    main(["train", *shlex.split((folder / "run/tuning/command.sh").read_text())[1:], "--noreport"])
    assert metrics()["test"] == found["test"] and trials() == rows
    main(f"train {FLAGS} --noreport --out_dir default".split())
    assert metrics("default")["dev"]["ndcg@10"] == pytest.approx(float(rows[0]["ndcg@10"]))


@pytest.mark.slow
def test_few_choices_are_each_tried_once_and_a_bad_one_is_dropped():
    main(f"tune {FLAGS} --noreport --num_trials 99 --ranges max_list_size=0,1,3".split())
    found = {row["max_list_size"]: row for row in trials()}
    assert len(trials()) == len(found) == 3
    assert found["1"]["state"] == "failed" and "must be 2 or more" in found["1"]["note"]


@pytest.mark.slow
def test_a_trial_that_needs_too_much_memory_is_dropped(capsys):
    main(f"tune {FLAGS} --noreport --num_trials 9 --ranges num_hidden=64,{10**15}".split())
    assert [row["note"] for row in trials()] == ["the default", "it ran out of memory"]
    assert "The default is the best of 1 trial" in capsys.readouterr().out


@pytest.mark.slow
def test_the_verdict_says_if_it_cannot_test_the_metric_that_chose_the_winner(capsys):
    main(f"tune {FLAGS} --noreport --pmetric auc --num_trials 2 --ranges learning_rate=0.09:0.1".split())
    default, best = (float(row["auc"]) for row in trials())
    assert (
        f"gains {best - default:+.4f} auc, which is not tested for noise. It gains" in capsys.readouterr().out
    )


@pytest.mark.slow
def test_a_search_does_not_continue_with_a_changed_side_file(capsys):
    words = f"{TUNE} --noreport --num_trials 1 --doc_id_column_names brand --vocab_file_for_id_ftr ids.txt"
    Path("ids.txt").write_text("[UNK]\na\nb\n")
    main(words.split())
    Path("ids.txt").write_text("[UNK]\nc\nd\n")
    assert "the content of --vocab_file_for_id_ftr has changed" in refusal(words, capsys)


@pytest.mark.slow
def test_the_default_is_trained_however_short_the_time(capsys):
    main(f"{TUNE} --noreport --max_minutes 0".split())
    assert len(trials()) == 1 and "The default is the best of 1 trial" in capsys.readouterr().out


def test_a_folder_with_other_files_or_in_a_remote_store_is_refused(capsys):
    put("run/tuning/notes.txt")
    assert "holds tuning, which is not part of a run" in refusal(f"{TUNE} --num_trials 2", capsys)
    assert "local or mounted folder" in refusal(f"{TUNE} --num_trials 2 --out_dir s3://bucket/run", capsys)


@pytest.mark.slow
def test_trials_can_be_measured_on_folds():
    main([*TUNE.replace("--dev_file dev.jsonl", "").split(), "--num_trials=2", "--num_folds=2"])
    best = max(float(row["ndcg@10"]) for row in trials())
    assert metrics()["cv"]["ndcg@10"]["mean"] == pytest.approx(best)


@pytest.mark.slow
def test_a_full_disk_gives_one_error_and_the_search_goes_on_afterwards():
    words = f"{TUNE} --noreport --num_trials 3".split()
    main([*words, "--num_trials=2"])
    before, room = trials(), os.path.getsize("run/tuning/study.jsonl") + 200
    # A limit on every file would stop the data's conversion first, so it begins with the search.
    code = f"""
import resource, sys
from detext.cli.main import main
from detext.console import log
def fill(record):
    if record.getMessage().startswith("Searching"):
        resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
    return True
log.addFilter(fill)
main(sys.argv[1:])
"""
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True, timeout=300)
    assert done.returncode == 2 and "Traceback" not in done.stderr and done.stderr.count("error:") == 1
    assert "Cannot write run/tuning/study.jsonl" in done.stderr
    main(words)
    assert trials()[:2] == before and [row["state"] for row in trials()] == ["complete"] * 3


@pytest.mark.slow
def test_a_killed_search_is_finished_by_two_processes_together(folder):
    words, study = f"{TUNE} --noreport --num_trials 12", folder / "run/tuning/study.jsonl"
    with start(words) as first:
        # The second trial has its values, and so is training.
        wait_until(
            lambda: (
                first.poll() is not None
                or (study.exists() and '"param_name":"num_hidden"' in study.read_text())
            )
        )
        first.kill()
        assert first.wait() == -9, first.stderr.read()
    with start(words) as one, start(words) as other:
        logs = [process.communicate(timeout=300)[1] for process in (one, other)]
    assert (one.returncode, other.returncode) == (0, 0), logs
    assert len(trials()) == 12 and all(row["state"] != "failed" for row in trials())
    assert all("\nTrial " in log and "the default" not in log for log in logs)
    assert sum("Training the winner" in log for log in logs) == 1
    assert len({row["learning_rate"] for row in trials()}) == 12
