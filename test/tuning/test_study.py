"""Which trials a study hands out, after processes that came and went."""

import resource
import subprocess
import sys

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from detext import DetextError
from detext.train.run_directory.directory import RunDirectory
from detext.tuning.study import Budget, Study, is_default
from test.support import ROOT
from test.tuning.test_space import space_of


def test_a_trial_that_kills_its_process_is_run_twice_and_then_passed_over(tmp_path):
    space, started = space_of("train_batch_size=8,16,100000"), []
    for _ in range(3):
        study = Study(RunDirectory(str(tmp_path)), space, {}, Budget(num_trials=9, max_minutes=None), 0)
        trials = study.trials()
        for trial in trials:
            started.append("default" if is_default(trial) else trial.params["train_batch_size"])
            if started[-1] == "100000":
                trials.close()  # Its lock is freed, as by the death of the process.
            else:
                study.tell(trial, TrialState.COMPLETE, {"value": 0.5})
    assert started[0] == "default" and sorted(started[1:]) == ["100000", "100000", "16", "8"]
    assert [one.params for one in study.finished() if "error" in one.user_attrs] == [
        {"train_batch_size": "100000"}
    ]


def test_a_trial_that_ran_out_of_time_is_the_first_of_a_larger_budget(tmp_path):
    def study_of(minutes):
        budget = Budget(num_trials=None, max_minutes=minutes)
        return Study(RunDirectory(str(tmp_path)), space_of("train_batch_size=8,16"), {}, budget, 0)

    study = study_of(60)
    for trial in study.trials():
        if not is_default(trial):
            study.postpone(trial)
            break
        study.tell(trial, TrialState.COMPLETE, {"value": 0.5})
    assert len(study.finished()) == 1 and not list(study_of(0).trials())
    study = study_of(60)
    for later in study.trials():
        study.tell(later, TrialState.COMPLETE, {"value": 0.5})
    _, first, second = (one.params for one in study.finished())
    assert first == trial.params != second


def search(folder):
    budget = Budget(num_trials=5, max_minutes=None)
    study = Study(RunDirectory(str(folder)), space_of("train_batch_size=1,2,3,4"), {}, budget, 0)
    with study.excusing():
        for trial in study.trials():
            study.tell(trial, TrialState.COMPLETE, {"value": 0.5})
    return [(one.state, one.params["train_batch_size"]) for one in study.finished() if not is_default(one)]


ALL_FOUR = [(TrialState.COMPLETE, size) for size in "1234"]


@pytest.mark.parametrize("room", [150, 400, 650, 900])
def test_a_disk_that_is_full_again_and_again_loses_no_trial(tmp_path, room):
    journal, limits = tmp_path / "tuning/study.jsonl", resource.getrlimit(resource.RLIMIT_FSIZE)
    for _ in range(12):
        size = journal.stat().st_size if journal.exists() else 0
        resource.setrlimit(resource.RLIMIT_FSIZE, (size + room, limits[1]))
        try:
            search(tmp_path)
        except DetextError as error:
            assert str(error).startswith(f"Cannot write {journal}: File too large")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(search(tmp_path)) == ALL_FOUR
    assert optuna.load_study(study_name=None, storage=JournalStorage(JournalFileBackend(str(journal)))).trials


def test_half_a_record_inside_the_journal_loses_no_trial(tmp_path):
    search(tmp_path)
    journal = tmp_path / "tuning/study.jsonl"
    lines = journal.read_bytes().splitlines(keepends=True)
    journal.write_bytes(b"".join([*lines[:9], lines[9][:30], *lines[9:]]))
    assert sorted(search(tmp_path)) == ALL_FOUR and journal.read_bytes() == b"".join(lines)


SEARCH = """
import os, sys
from optuna.trial import TrialState
from detext import DetextError
from detext.train.run_directory.directory import RunDirectory
from detext.tuning.study import Budget, Study
from test.tuning.test_space import space_of

os.chdir(sys.argv[1])
study = Study(RunDirectory("run"), space_of(), {}, Budget(num_trials=2, max_minutes=None), 0)
if sys.argv[2] == "killed":
    os.fsync = lambda descriptor: os.kill(os.getpid(), 9)
for trial in study.trials():
    study.tell(trial, TrialState.COMPLETE, {"value": 0.5})
assert len(study.finished()) == 2
"""


@pytest.mark.slow
def test_a_process_that_is_killed_while_it_writes_leaves_the_study_free(tmp_path):
    ends = [
        subprocess.run([sys.executable, "-c", SEARCH, tmp_path, fate], cwd=ROOT, timeout=120).returncode
        for fate in ("killed", "spared")
    ]
    assert ends == [-9, 0]
