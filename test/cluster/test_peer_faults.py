"""A task that dies, stalls or never starts ends the others, and a slow one does not."""

import json
import os
import signal
import socket
import sys
import time

import pytest

from test.cluster.harness import BASE, ENDLESS, HOROVODRUN, argv_of, free_addresses, metrics_of, newest
from test.support import ROOT, train

pytestmark = pytest.mark.cluster

TIMEOUT = 15


@pytest.mark.parametrize(
    ("counts", "victim", "fault"),
    [
        ({"chief": 1, "worker": 1, "evaluator": 1}, "worker-0", signal.SIGKILL),
        ({"chief": 1, "worker": 1}, "chief-0", signal.SIGKILL),
        ({"chief": 1, "worker": 1}, "worker-0", signal.SIGSTOP),
        ({"chief": 1, "evaluator": 1}, "evaluator-0", signal.SIGKILL),
        ({"chief": 1, "worker": 1, "ps": 1}, "ps-0", signal.SIGKILL),
        ({"chief": 1, "worker": 1, "ps": 1}, "worker-0", signal.SIGSTOP),
    ],
)
def test_a_dead_or_stalled_peer_ends_the_others(tasks, tmp_path, counts, victim, fault):
    tasks.start_all(free_addresses(**counts), argv_of(tmp_path, cluster_timeout=TIMEOUT, **ENDLESS))
    tasks.wait_for_line("chief-0", "Step 5/")
    tasks.processes[victim].send_signal(fault)
    for name, status in tasks.statuses(tasks.processes.keys() - {victim}, seconds=TIMEOUT).items():
        assert status == 1, tasks.log(name)
        assert "while waiting for" in tasks.log(name).splitlines()[-1]
        assert victim in tasks.log(name).splitlines()[-1]
        assert "Traceback" not in tasks.log(name)


def test_a_stalled_horovod_rank_ends_the_other(tasks, horovod, tmp_path):
    announce = "import os, runpy; print('pid', os.environ['HOROVOD_RANK'], os.getpid())\n"
    announce += "runpy.run_module('detext.run_detext', run_name='__main__')"
    argv = argv_of(tmp_path, cluster_timeout=TIMEOUT, **ENDLESS)
    tasks.spawn("ranks", [*HOROVODRUN, sys.executable, "-u", "-c", announce, *argv])
    tasks.wait_for_line("ranks", "Step 2/")
    stalled = int(tasks.log("ranks").split("pid 1 ")[1].split()[0])
    os.kill(stalled, signal.SIGSTOP)
    try:
        tasks.wait_for_line("ranks", "heard nothing from rank-1")
    finally:
        os.kill(stalled, signal.SIGKILL)
    assert tasks.statuses()["ranks"] != 0


IN_A_DEADLOCK = """
import threading
from detext.run_detext import main
from detext.train.loop.step import Step
Step.submit = lambda *arguments: threading.Event().wait()
main()
"""


def test_a_deadlock_in_the_first_step_ends_every_task(tasks, tmp_path):
    """The worker is alive but never joins the step, so the chief waits inside a real collective."""
    cluster, argv = free_addresses(chief=1, worker=1), argv_of(tmp_path, cluster_timeout=TIMEOUT)
    config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": 0}})
    tasks.spawn("worker-0", [sys.executable, "-c", IN_A_DEADLOCK, *argv], TF_CONFIG=config)
    tasks.wait_for_line("worker-0", "Strategy:")
    tasks.start("chief-0", cluster, argv)
    tasks.assert_all_end_with(1)
    for name in tasks.processes:
        assert "while waiting for step 1, got no further" in tasks.log(name)


@pytest.mark.parametrize("other", ["worker", "ps"])
def test_a_port_that_is_taken_is_named(tasks, tmp_path, other):
    cluster = free_addresses(**{"chief": 1, "worker": 1, other: 1})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cluster[other] = [address := f"127.0.0.1:{taken.getsockname()[1]}"]
        tasks.start_all(cluster, argv_of(tmp_path, cluster_timeout=TIMEOUT))
        assert tasks.statuses([f"{other}-0"]) == {f"{other}-0": 2}
    assert f"{other}-0 cannot listen at {address}" in tasks.log(f"{other}-0")
    assert "Traceback" not in tasks.log(f"{other}-0")


def test_a_peer_that_never_starts_is_named_and_the_earlier_run_survives(tasks, tmp_path):
    train(tmp_path)
    cluster = free_addresses(chief=1, worker=2)
    for name in ("chief-0", "worker-0"):
        tasks.start(name, cluster, argv_of(tmp_path, cluster_timeout=TIMEOUT))
    tasks.assert_all_end_with(1)
    for name in tasks.processes:
        assert "waiting for every task to start, heard nothing from worker-1" in tasks.log(name)
    assert metrics_of(tmp_path)["train"]["steps"] == 4


def test_bad_data_on_the_chief_ends_every_task_with_its_message(tasks, tmp_path):
    argv = argv_of(tmp_path / "run", test_file=tmp_path / "absent.jsonl")
    tasks.spawn("cluster", [ROOT / "run_scripts/run_local_cluster.sh", *argv])
    tasks.assert_all_end_with(2)
    assert tasks.log("cluster").count("--test_file: there is no file") == 3


def test_sigterm_saves_and_a_stale_marker_or_a_slow_chief_misleads_nobody(tasks, tmp_path):
    run, cluster = tmp_path / "run", free_addresses(chief=1, worker=1)
    tasks.start_all(cluster, argv_of(run, num_epochs=1000, num_eval_rounds=1, steps_per_stats=5))
    tasks.wait_for_line("worker-0", "Step 5/")
    tasks.processes["worker-0"].terminate()
    tasks.assert_all_end_with(128 + signal.SIGTERM)
    stopped = newest(run)
    assert stopped.step >= 5 and stopped.metadata["lists"] == 16 * stopped.step

    # One machine goes on where two stopped: 10 more batches of 8 complete these epochs.
    epochs = (stopped.metadata["lists"] + 79) / 150
    assert (
        train(run, **BASE, num_epochs=epochs, num_train_steps=None, resume_training=True).steps
        == stopped.step + 10
    )

    # A new run in that folder. The worker comes first, and the chief's vocabulary outlasts the timeout.
    os.mkfifo(tmp_path / "vocab.txt")
    cluster = free_addresses(chief=1, worker=1)
    argv = argv_of(run, num_train_steps=2, vocab_file=tmp_path / "vocab.txt", cluster_timeout=TIMEOUT)
    tasks.start("worker-0", cluster, argv)
    tasks.wait_for_line("worker-0", "Strategy:")
    tasks.start("chief-0", cluster, argv)
    tasks.wait_for_line("chief-0", "Dev: ")
    time.sleep(TIMEOUT)
    assert tasks.processes["chief-0"].poll() is None and "Train: " not in tasks.log("worker-0")
    (tmp_path / "vocab.txt").write_text("red\nsofa\n")
    tasks.assert_all_end_with(0)
    assert newest(run).step == 2


def test_sigterm_to_a_server_makes_the_chief_save(tasks, tmp_path):
    tasks.start_all(free_addresses(chief=1, worker=1, ps=1), argv_of(tmp_path, **ENDLESS))
    tasks.wait_for_line("chief-0", "Step 5/")
    tasks.processes["ps-0"].terminate()
    tasks.assert_all_end_with(128 + signal.SIGTERM)
    assert newest(tmp_path).step >= 5


# A team without TensorFlow. A member's main thread is slow either by right, or in the middle of a step.
MEMBER = """
import contextlib, os, signal, sys, time
from detext.args.groups import ClusterArgs
from detext.cluster.heartbeats import HeartbeatFolder
from detext.cluster.layout import find_layout
from detext.cluster.team import Team
with Team(find_layout(ClusterArgs()), HeartbeatFolder(sys.argv[1]), timeout=3) as team:
    team.assemble()
    if sys.argv[2] == "dying":
        os._exit(9)
    if sys.argv[2] == "working alone":
        time.sleep(60)
    with contextlib.nullcontext() if sys.argv[2] == "evaluating" else team.synchronizing("step 7"):
        if sys.argv[2] == "freezing":
            time.sleep(0.3)
            os.kill(os.getpid(), signal.SIGSTOP)
        time.sleep(5)
    team.finish()
"""


def start_members(tasks, board, doings):
    cluster = free_addresses(worker=len(doings))
    for index, doing in enumerate(doings):
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        tasks.spawn(f"worker-{index}", [sys.executable, "-c", MEMBER, board, doing], TF_CONFIG=config)


@pytest.mark.parametrize(("worker", "status"), [("evaluating", 0), ("stepping", 1)])
def test_a_long_wait_is_a_stall_only_if_nobody_has_work_of_its_own(tasks, tmp_path, worker, status):
    start_members(tasks, tmp_path, ["stepping", worker, "stepping"])
    tasks.assert_all_end_with(status)
    assert ("while waiting for step 7, got no further" in tasks.log("worker-2")) == bool(status)


@pytest.mark.parametrize("frozen", [0, 1])
def test_a_task_that_freezes_after_the_others_began_to_wait_is_named_by_all(tasks, tmp_path, frozen):
    start_members(tasks, tmp_path, ["freezing" if index == frozen else "stepping" for index in range(3)])
    for name, status in tasks.statuses(tasks.processes.keys() - {f"worker-{frozen}"}).items():
        assert status == 1
        assert f"while waiting for step 7, heard nothing from worker-{frozen}" in tasks.log(name)


def test_a_task_at_work_of_its_own_also_says_what_it_waited_for(tasks, tmp_path):
    start_members(tasks, tmp_path, ["working alone", "dying"])
    assert tasks.statuses(["worker-0"]) == {"worker-0": 1}
    assert "while waiting for a sign of life, heard nothing from worker-1" in tasks.log("worker-0")
