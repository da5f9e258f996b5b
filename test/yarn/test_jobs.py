"""Jobs in real YARN containers, on real HDFS. They are submitted to the stand-in, which is not TonY."""

import importlib.util
import json
import os
import re
import subprocess
import sys
import venv

import psutil
import pytest
import requests

from detext import storage
from test.cluster.harness import argv_of, newest
from test.support import SAMPLES, command, missing, read_jsonl
from test.yarn.harness import INSTALLED, SCRIPTS

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("yarn")]  # One cluster serves all.

HAS_HOROVOD = bool(importlib.util.find_spec("horovod"))
ON_HDFS = {"train_file": "hdfs:///data/dev.jsonl", "dev_file": "hdfs:///data/test.jsonl"}


def flags(out_dir, **others):
    return argv_of(out_dir, **{**ON_HDFS, "num_train_steps": 4, "num_eval_rounds": 1, **others})


def stored(out_dir, name):
    return storage.read_bytes(storage.join(out_dir, name)).decode()


def assert_finished(job, out_dir, steps=4):
    job.assert_ends_as("SUCCEEDED")
    job.assert_no_traceback()
    assert newest(out_dir).step == steps
    assert json.loads(stored(out_dir, "hparams"))["yarn_application"] == job.id
    assert json.loads(stored(out_dir, "metrics.json"))["dev"]
    assert storage.is_bundle(storage.join(out_dir, "export"))


@pytest.fixture
def archive(tmp_path):
    """Options for a job from the archive, on a node whose Python has no packages."""
    path = tmp_path / "env.zip"
    argv = [SCRIPTS / "package_env.sh", "--output", path, *["--horovod"] * HAS_HOROVOD]
    subprocess.run(argv, env=os.environ | {"PYTHON": sys.executable}, check=True)
    venv.create(tmp_path / "bare", symlinks=True)
    yield ["--archive", path, "--env", f"DETEXT_PYTHON={tmp_path}/bare/bin/python"]
    path.unlink()


def shown_by_tensorboard(job):
    address = re.search(r"http://localhost:\d+", job.log("tensorboard:0"))
    return address and requests.get(f"{address[0]}/data/plugin/scalars/tags", timeout=60).json().get("train")


def test_a_chief_a_worker_and_an_evaluator_run_from_the_archive(submit, archive, tmp_path):
    out_dir = """hdfs:///runs/it's a "run" for $HOME"""
    # The sidecar ends with the job, so the evaluator's container stays until TensorBoard has been seen.
    seen = tmp_path / "seen"
    lingering = f"venv/bin/python train.py @train.flags && until [ -e {seen} ]; do sleep 1; done"
    options = ["--retries", 0, "--tensorboard", "--conf", f"tony.evaluator.command={lingering}"]
    job = submit(*archive, *options, *flags(out_dir, steps_per_stats=1))
    assert any("loss" in tag for tag in job.wait_for(lambda: shown_by_tensorboard(job)))
    seen.touch()
    assert_finished(job, out_dir)
    assert "multi_worker_mirrored" in job.log("worker:0")
    assert "Exported" in job.log("evaluator:0")
    assert "Training on" in stored(out_dir, "logging.txt")

    scores = "hdfs:///scores/test.jsonl"
    command("predict", "--model_dir", out_dir, "--input_file", ON_HDFS["dev_file"], "--output_file", scores)
    documents = sum(len(row["doc_id"]) for row in read_jsonl(SAMPLES / "test.jsonl"))
    assert len(storage.read_bytes(scores).splitlines()) == documents


def test_parameter_servers(submit):
    job = submit(*INSTALLED, "--retries", 0, "--mode", "parameter_server", *flags("hdfs:///runs/servers"))
    assert_finished(job, "hdfs:///runs/servers")
    assert "Strategy: parameter_server" in job.log("ps:0")


def test_horovod(submit):
    if not HAS_HOROVOD:
        missing("Run run_scripts/install_horovod.sh.")
    job = submit(*INSTALLED, "--retries", 0, "--mode", "horovod", *flags("hdfs:///runs/horovod"))
    assert_finished(job, "hdfs:///runs/horovod", steps=2)  # Each of two ranks takes half.
    assert "This is rank-1" in job.log("worker:0")


def test_a_killed_container_is_retried_and_the_run_resumes(submit, cluster):
    out_dir, steps = "hdfs:///runs/killed", 400
    argv = flags(out_dir, num_train_steps=steps, num_eval_rounds=4)
    job = submit(*INSTALLED, "--retries", 1, "--no-evaluator", *argv)
    job.wait_for(lambda: storage.is_bundle(f"{out_dir}/checkpoints/step-100"))
    cluster.kill_container(job.container("worker:0").name)
    job.wait_for(lambda: job.container("chief:0", attempt=1))
    job.assert_ends_as("SUCCEEDED")
    resumed = re.search(r"Resuming from step (\d+)", job.log("chief:0", attempt=1))
    assert 100 <= int(resumed[1]) < steps
    assert newest(out_dir).step == steps
    assert storage.is_bundle(f"{out_dir}/export")


def test_a_wrong_flag_fails_the_job_with_our_message(submit):
    job = submit(*INSTALLED, "--retries", 0, *flags("hdfs:///runs/wrong"), "--learning_rat", 1)
    job.assert_ends_as("FAILED")
    assert re.search(r"exited with 2\nerror: Unknown flag --learning_rat\..*--learning_rate", job.output())
    assert not storage.exists("hdfs:///runs/wrong")


@pytest.mark.parametrize("is_strict", [True, False])
def test_a_failed_evaluator_fails_the_job_only_thanks_to_our_settings(submit, is_strict):
    commands = ["tony.chief.command=true", "tony.evaluator.command=false"]
    defaults = ["fail-on-worker-failure-enabled=false", "stop-on-failure-jobtypes=ps"]
    settings = commands + [f"tony.application.{one}" for one in defaults if not is_strict]
    options = [word for setting in settings for word in ("--conf", setting)]
    job = submit("--python", sys.executable, "--workers", 0, "--retries", 0, *options, "--out_dir", "unused")
    job.assert_ends_as("FAILED" if is_strict else "SUCCEEDED")


def test_the_cluster_listens_on_loopback_only(cluster):
    sockets = psutil.Process(cluster.process.pid).net_connections()
    assert {one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
