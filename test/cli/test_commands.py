"""The commands, as processes."""

import contextlib
import csv
import json
import os
import pty
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import pytrec_eval

from test.support import ROOT, SAMPLES, command, read_jsonl, write_jsonl

pytestmark = pytest.mark.xdist_group("commands")

FLAGS = [
    "--train_file",
    SAMPLES / "dev.jsonl",
    "--test_file",
    SAMPLES / "test.jsonl",
    "--num_train_steps",
    "30",
]
FLAGS += ["--num_eval_rounds", "2", "--test_batch_size", "32"]


@pytest.fixture(scope="module")
def piped(tmp_path_factory):
    """A run from a wheel, outside the checkout, with its output in a pipe."""
    folder = tmp_path_factory.mktemp("piped")
    source, site = folder / "source", folder / "site"
    ignored = shutil.ignore_patterns(".*", "build", "runs", "*.egg-info")
    shutil.copytree(ROOT, source, ignore=ignored)
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, source], check=True
    )
    # -S keeps an editable install of the checkout out of sight.
    paths = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
    env = {name: value for name, value in os.environ.items() if name != "TF_CPP_MIN_LOG_LEVEL"}
    argv = [sys.executable, "-S", site / "bin" / "detext-train", *FLAGS, "--out_dir", "run"]
    done = subprocess.run(argv, cwd=folder, env=env | {"PYTHONPATH": paths}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder / "run", done


@pytest.mark.slow
def test_a_pipe_gets_plain_lines_and_no_noise(piped):
    _, done = piped
    assert done.stderr.startswith("Strategy: one_device") and "Task: ranking. Columns:\n" in done.stderr
    assert "Step 30/30: loss" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr
    assert "tensorflow" not in done.stderr.lower()
    assert done.stdout.split()[:4] == ["metric", "dev", "test", "ndcg@10"]


@pytest.mark.slow
def test_a_terminal_gets_a_bar_and_the_same_result_from_the_module(piped, tmp_path):
    ours, theirs = pty.openpty()
    argv = [sys.executable, "-m", "detext.run_detext", *FLAGS, "--out_dir", tmp_path]
    process = subprocess.Popen(
        argv, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    )
    os.close(theirs)
    screen = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            screen += chunk
    assert process.wait() == 0
    assert all(text in screen.decode() for text in ("on the CPU", "━", "lists/s", "left", "│ ndcg@10"))
    first, second = (json.loads(Path(run, "metrics.json").read_text()) for run in (piped[0], tmp_path))
    assert first["test"] == second["test"]


@pytest.mark.slow
def test_the_log_evaluate_and_trec_eval_on_predictions_agree(piped, tmp_path):
    run, _ = piped
    rows = read_jsonl(SAMPLES / "test.jsonl")
    unlabelled = write_jsonl(
        tmp_path / "new.jsonl", [{k: v for k, v in row.items() if k != "label"} for row in rows]
    )
    command("predict", "--model_dir", run, "--input_file", unlabelled, "--output_file", tmp_path / "out.csv")
    scores = {}
    with open(tmp_path / "out.csv") as file:
        for row in csv.DictReader(file):
            scores.setdefault(row["uid"], {})[row["doc_id"]] = float(row["score"])
    judged = {
        row["uid"]: dict(zip(row["doc_id"], row["label"], strict=True)) for row in rows if any(row["label"])
    }
    precisions = [
        one["map"] for one in pytrec_eval.RelevanceEvaluator(judged, {"map"}).evaluate(scores).values()
    ]

    printed = command("evaluate", "--model_dir", run, "--input_file", SAMPLES / "test.jsonl", "--json").stdout
    assert len(scores) == len(rows)
    assert json.loads(printed) == pytest.approx(json.loads((run / "metrics.json").read_text())["test"])
    assert json.loads(printed)["map"] == pytest.approx(sum(precisions) / len(precisions))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trian", "Did you mean train?"),
        ("train --train_file a --out_dir b --lerning_rate 1", "Did you mean --learning_rate?"),
        ("train --train_file a", "--out_dir is required"),
        ("train --train_file nowhere.jsonl --out_dir b", "there is no file at nowhere.jsonl"),
        ("predict --model_dir m --input_file a.jsonl --output_file a.xls", "must end in one of .jsonl"),
        ("predict --model_dir m --input_file a.jsonl --output_file ./a.jsonl", "is also an input"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(tmp_path, words, message):
    (tmp_path / "a.jsonl").touch()
    *log, line = command(*words.split(), status=2, cwd=tmp_path).stderr.splitlines()
    assert all(one.startswith("Strategy:") for one in log)
    assert line.startswith("error: ") and message in line
    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"]
