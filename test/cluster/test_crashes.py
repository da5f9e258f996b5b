"""One process that is killed, interrupted, short of disk or started twice loses nothing."""

import random
import shutil
import signal
import sys
import time

import pytest

from detext import DetextError, load_model
from detext.train.run_directory.directory import RunDirectory
from test.cluster.harness import BASE, ENDLESS, argv_of, assert_same_state, metrics_of, newest, wait_until
from test.support import train

pytestmark = pytest.mark.cluster

# With dropout, and many epochs: both the random state and the place in the data must come back.
LONG = {"num_train_steps": 600, "num_eval_rounds": 60, "dropout": 0.3, "resume_training": True}
# Checkpoints at steps 2, 4 and 6, each of more than 500 kB.
SHORT = {"num_units": 64, "num_train_steps": 6, "num_eval_rounds": 3}


@pytest.fixture(scope="module")
def finished_once(tmp_path_factory):
    return train(tmp_path_factory.mktemp("finished"), **BASE | SHORT)


@pytest.fixture
def finished(finished_once, tmp_path):
    """The result of a short run, of which `tmp_path` holds a copy."""
    shutil.copytree(finished_once.out_dir, tmp_path, dirs_exist_ok=True)
    return finished_once


def test_20_kills_give_the_weights_of_an_undisturbed_run(tasks, tmp_path):
    undisturbed, run = tmp_path / "undisturbed", tmp_path / "run"
    train(undisturbed, **BASE | LONG)
    rng, steps = random.Random(0), RunDirectory(str(run)).checkpoints.steps

    def kill_when(moment, delay, pause=0.01):
        tasks.start("chief-0", None, argv_of(run, **LONG))
        process = tasks.processes["chief-0"]
        wait_until(lambda: moment() or process.poll() is not None, pause=pause)
        time.sleep(delay)
        process.kill()
        assert process.wait() == -signal.SIGKILL, tasks.log("chief-0")

    def is_writing(pattern):
        """Something new is half-written: what an earlier kill left does not count."""
        since = time.time()
        return lambda: any(modified(path) > since for path in run.glob(pattern))

    def has_advanced():
        before = max(steps(), default=0)
        return lambda: max(steps(), default=0) > before

    kill_when((run / "hparams").exists, 0)
    for _ in range(4):
        kill_when(lambda: True, rng.uniform(0.2, 2))
        kill_when(has_advanced(), rng.uniform(0, 0.1))
        kill_when(has_advanced(), rng.uniform(0, 0.1))
        kill_when(is_writing("checkpoints/*.partial"), 0, pause=0.001)
    for _ in range(3):
        kill_when(is_writing("export.partial"), rng.uniform(0, 0.2))

    train(run, **BASE | LONG)
    assert_same_state(run, undisturbed, tolerance=0)
    for fact in ("dev", "best_step"):
        assert metrics_of(run)[fact] == metrics_of(undisturbed)[fact]
    assert load_model(run).evaluate(BASE["dev_file"]).metrics == pytest.approx(metrics_of(run)["dev"])
    assert not list(run.rglob("*.partial"))


def modified(path):
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0


@pytest.mark.xdist_group("finished")
@pytest.mark.parametrize("damage", [lambda content: content[:100], lambda content: content[:-1] + b"?"])
def test_a_damaged_newest_checkpoint_falls_back_on_the_one_before(finished, tmp_path, logged, damage):
    whole = newest(tmp_path)
    file = tmp_path / "checkpoints/step-6/weights.safetensors"
    file.write_bytes(damage(file.read_bytes()))
    train(tmp_path, resume_training=True, **BASE | SHORT)
    assert any(line.startswith("warning:") and "step-6 is damaged" in line for line in logged)
    assert "Resuming from step 4." in logged
    assert all((newest(tmp_path).weights[name] == values).all() for name, values in whole.weights.items())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_a_second_run_is_refused_until_then(tasks, tmp_path, number):
    tasks.start("chief-0", None, argv_of(tmp_path, **ENDLESS))
    tasks.wait_for_line("chief-0", "Step 5/")
    for resume in (False, True):
        with pytest.raises(DetextError, match="Another run is alive"):
            train(tmp_path, resume_training=resume)
    tasks.processes["chief-0"].send_signal(number)
    tasks.assert_all_end_with(128 + number)
    assert f"Step {newest(tmp_path).step:,} is saved" in tasks.log("chief-0")


WITH_LITTLE_ROOM = """
import resource, sys
from detext.run_detext import main
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
main(sys.argv[1:])
"""


@pytest.mark.xdist_group("finished")
@pytest.mark.parametrize(("steps", "failing"), [(8, "checkpoints/step-8"), (6, "export")])
def test_a_write_that_fails_for_lack_of_room_leaves_the_last_checkpoint_and_export(
    tasks, finished, tmp_path, steps, failing
):
    argv = argv_of(tmp_path, resume_training=True, **SHORT | {"num_train_steps": steps, "num_eval_rounds": 1})
    tasks.spawn("alone", [sys.executable, "-c", WITH_LITTLE_ROOM, "500000", *argv])
    tasks.assert_all_end_with(2)
    assert f"Cannot write {tmp_path / failing}" in tasks.log("alone")
    assert newest(tmp_path).step == 6
    assert load_model(tmp_path).evaluate(BASE["dev_file"]).metrics == pytest.approx(finished.dev)
