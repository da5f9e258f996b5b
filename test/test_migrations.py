"""How a later format reads an earlier one, shown with a made-up format."""

import shutil

import numpy as np
import pytest

from detext import DetextError, load_model, migrations
from detext.train.run_directory.directory import RunDirectory
from test.support import ROOT, read_jsonl

FIXTURES = ROOT / "test/fixtures/format-1"
BIAS = "heads/0/last/bias"


def test_migrations_run_in_order_from_the_stored_version(monkeypatch):
    for version in (5, 1):
        monkeypatch.setitem(
            migrations.MIGRATIONS, ("model", version), lambda old, v=version: {"steps": [*old["steps"], v]}
        )
    found = [
        migrations.upgrade("model", {"format_version": v, "steps": []}, "file")["steps"] for v in (1, 5, 6)
    ]
    assert found == [[1, 5], [5], []]


def test_a_later_format_is_refused():
    with pytest.raises(DetextError, match="file was written by a later release"):
        migrations.upgrade("model", {"format_version": migrations.FORMAT_VERSION + 1}, "file")


def test_a_format_that_was_never_released_is_refused():
    with pytest.raises(DetextError, match="file has format 3, which no release"):
        migrations.upgrade("model", {"format_version": 3}, "file")


def test_exports_and_checkpoints_pass_through_the_migration_of_weights(monkeypatch, tmp_path):
    run = RunDirectory(str(shutil.copytree(FIXTURES / "cnn", tmp_path / "cnn")))
    before = run.checkpoints.newest().weights[BIAS]
    monkeypatch.setitem(migrations.MIGRATIONS, ("weights", 5), lambda old: old | {BIAS: old[BIAS] + 5})
    np.testing.assert_array_equal(run.checkpoints.newest().weights[BIAS], before + 5)
    scores = [row["score"] - 5 for row in load_model(run.path).predict(FIXTURES / "data.jsonl")]
    assert scores == pytest.approx([row["score"] for row in read_jsonl(FIXTURES / "cnn.jsonl")], abs=1e-5)
