"""A large word table is stored once, and a checkpoint holds only what training changed in it."""

import shutil

import numpy as np
import pytest
import safetensors.numpy

from detext import DetextError
from detext.spec.weights import WORD_TABLE
from detext.train.run_directory import word_table
from detext.train.run_directory.checkpoints import Checkpoint
from detext.train.run_directory.directory import RunDirectory
from test.support import train

MOMENT = f"optimizer/{WORD_TABLE}/0"


@pytest.fixture(autouse=True)
def every_table_is_large(monkeypatch):
    monkeypatch.setattr(word_table, "LARGE", 1)


@pytest.fixture
def saved(tmp_path):
    """The weights of step 1, in which two rows have moved and one has a moment."""
    start = np.random.default_rng(0).random((1000, 4), np.float32)
    weights = {WORD_TABLE: start.copy(), MOMENT: np.zeros_like(start), "other": np.ones(2, np.float32)}
    weights[WORD_TABLE][[3, 999], 1] = 0
    weights[MOMENT][5, 2] = -1
    run = RunDirectory(str(tmp_path))
    run.table.keep({WORD_TABLE: start, "other": weights["other"]})
    run.checkpoints.save(Checkpoint(1, weights, {}))
    return weights


def test_only_changed_rows_are_stored_and_another_process_gets_them_all(saved, tmp_path):
    stored = safetensors.numpy.load_file(tmp_path / "checkpoints/step-1/weights.safetensors")
    assert stored[f"{WORD_TABLE}/rows"].tolist() == [3, 999] and stored[MOMENT].tolist() == [[0, 0, -1, 0]]
    np.testing.assert_equal(RunDirectory(str(tmp_path)).checkpoints.load(1).weights, saved)


def test_a_lost_table_is_named(saved, tmp_path):
    shutil.rmtree(tmp_path / "checkpoints/table-0")
    with pytest.raises(DetextError, match="table-0 is unfinished or damaged"):
        RunDirectory(str(tmp_path)).checkpoints.load(1)


@pytest.mark.slow
def test_a_run_resumes_exactly_and_is_then_replaced(tmp_path, monkeypatch):
    flags = {"emb_sim_func": ["inner"], "use_lr_schedule": False, "train_batch_size": 2}
    train(tmp_path / "spared", num_train_steps=2, **flags)
    train(tmp_path / "spared", resume_training=True, **flags)
    assert (tmp_path / "spared/checkpoints/table-0").exists()
    spared = RunDirectory(str(tmp_path / "spared")).checkpoints.load(4).weights
    monkeypatch.undo()
    train(tmp_path / "spared", **flags)
    assert not (tmp_path / "spared/checkpoints/table-0").exists()
    np.testing.assert_equal(RunDirectory(str(tmp_path / "spared")).checkpoints.load(4).weights, spared)
