"""Commands whose reader leaves, whose streams are closed, or that get a signal."""

import os
import signal
import subprocess
import sys

import pytest

from detext.train.run_directory.directory import RunDirectory
from test.cluster.harness import wait_until
from test.support import ROOT, SAMPLES, read_jsonl, write_jsonl

RUN = ROOT / "test/fixtures/format-1/cnn"
DETEXT = [sys.executable, "-m", "detext"]
TRAIN = [
    "train",
    "--train_file",
    SAMPLES / "dev.jsonl",
    "--emb_sim_func",
    "lexical",
    "--notrees",
    "--noreport",
]


def unread(*words):
    """Returns the exit status of a command whose stdout and stderr are a pipe that nobody reads."""
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        return subprocess.run([*DETEXT, *words], stdout=pipe, stderr=pipe).returncode


def closed(*words):
    return subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *DETEXT, *words]).returncode


@pytest.mark.parametrize("run", [unread, closed])
def test_a_command_without_a_reader_does_its_work_and_keeps_its_status(run, tmp_path):
    assert run("train", "--help") == 0 and run("trian") == 2
    assert run("report", RUN, "--output_file", tmp_path / "page") == 0
    assert (tmp_path / "page").read_text().endswith("</html>")


@pytest.mark.slow
def test_a_run_without_a_reader_finishes(tmp_path):
    assert unread(*TRAIN, "--num_train_steps=2", "--out_dir", tmp_path) == 0
    assert (tmp_path / "metrics.json").exists() and "Exported" in (tmp_path / "logging.txt").read_text()


def test_results_that_find_no_room_are_an_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run([*DETEXT, "--version"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and done.stderr.startswith("error: Cannot write to stdout")


def stopped(words, folder, sign, number):
    """Sends the signal once a file in `folder` matches `sign`, and returns the last line of stderr."""
    options = {"cwd": folder, "env": os.environ | {"TMPDIR": str(folder)}, "stderr": subprocess.PIPE}
    # The tests themselves may run under nohup.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
    with subprocess.Popen([*DETEXT, *words], text=True, **options) as process:
        wait_until(lambda: process.poll() is not None or any(folder.glob(sign)), pause=0.01)
        process.send_signal(number)
        printed = process.communicate()[1]
    assert process.returncode == 128 + number and "Traceback" not in printed, printed
    return printed.splitlines()[-1]


@pytest.fixture(scope="module")
def long_input(tmp_path_factory):
    path = write_jsonl(tmp_path_factory.mktemp("long") / "data", read_jsonl(RUN.parent / "data.jsonl") * 100)
    for copy in range(200):
        os.link(path, f"{path}{copy}")
    return f"{path}*"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_leaves_nothing_of_a_conversion(long_input, tmp_path, number):
    last = stopped(
        ["convert", long_input.rstrip("*") + "1*", "--output_dir", "out"],
        tmp_path,
        "out/*/files/part-*",
        number,
    )
    assert last == f"Stopped by {number.name}." and not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_signal_leaves_nothing_of_predictions(long_input, tmp_path):
    words = ["predict", "--model_dir", RUN, "--input_file", long_input, "--output_file", "out.csv"]
    stopped(words, tmp_path, "out.csv*", signal.SIGTERM)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_hangup_saves_the_run(tmp_path):
    words = [*TRAIN, "--num_train_steps=1000000", "--steps_per_stats=5", "--out_dir", "run"]
    last = stopped(words, tmp_path, "run/summaries/train/*", signal.SIGHUP)
    [step] = RunDirectory(str(tmp_path / "run")).checkpoints.steps()
    assert last.startswith(f"Stopped by SIGHUP. Step {step:,} is saved.") and not list(
        tmp_path.glob("detext-*")
    )
