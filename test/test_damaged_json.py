"""Stored JSON of the wrong shape is refused with a message, or does no harm."""

import contextlib
import gzip
import json
import random
from pathlib import Path

import pytest

from detext import DetextError, load_model
from detext.ingest import cache
from detext.report import page
from detext.report.comparison import compare
from detext.report.evidence import Evidence
from detext.train.run_directory import provenance
from detext.train.run_directory.directory import RunDirectory
from detext.train.run_directory.result import read_result
from test.stored import put, refusal, resume, stored  # noqa: F401

pytestmark = pytest.mark.usefixtures("stored")

WRONG = [None, {}, [], "x", 7, -1, 0.5, True, [[]], {"a": None}]


def variants(value):
    """Yields `value` with each part in turn removed, or replaced by each wrong one."""
    yield from WRONG
    if isinstance(value, dict):
        for key in value:
            yield {other: one for other, one in value.items() if other != key}
            yield from (value | {key: one} for one in variants(value[key]))
    elif isinstance(value, list) and value:
        yield value[1:]
        yield from ([one, *value[1:]] for one in variants(value[0]))


def each_variant(path):
    for content in variants(json.loads(Path(path).read_text())):
        put(path, json.dumps(content))
        yield content


@pytest.mark.parametrize("content", ["{}", "[]", '{"lists": []}', "{"])
def test_damaged_metrics_are_named(content, capsys):
    put("lstm/metrics.json", content)
    assert "lstm/metrics.json is damaged" in refusal("report lstm", capsys)


@pytest.mark.parametrize("files", [[], ["saved_model.pb"], {}, None, {"saved_model.pb": "1"}])
def test_a_damaged_manifest_is_named(files):
    for bundle in ("export", "checkpoints/step-2"):
        put(f"cnn/{bundle}/manifest.json", json.dumps({"format_version": 1, "files": files}))
    with pytest.raises(DetextError, match="cnn/export is damaged"):
        load_model("cnn")
    with pytest.raises(DetextError, match="Every checkpoint in cnn is damaged"):
        resume()


def test_any_metrics_checkpoint_or_hparams():
    run = RunDirectory("cnn")
    for _ in each_variant("cnn/metrics.json"):
        with contextlib.suppress(DetextError):
            assert read_result(run).steps in (2, 7, -1)
    for _ in each_variant("cnn/checkpoints/step-2/manifest.json"):
        with contextlib.suppress(DetextError):
            assert run.checkpoints.load(2).metadata.get("lists", 64) in (64, 7, -1)
    entry = vars(provenance.Entry("train_file", "a"))
    put("cnn/hparams", json.dumps({"versions": {"detext": "1"}, "command": "detext", "data": [entry]}))
    for _ in each_variant("cnn/hparams"):
        assert run.commands() in ("detext", "x", "")
        assert all(one.after_step in (0, 7, -1) for one in provenance.stored_entries(run))


def test_any_evidence():
    changed = list(variants(json.loads(gzip.decompress(Path("cnn/evidence.json.gz").read_bytes()))))
    opened = []
    for content in changed:
        with contextlib.suppress(DetextError):
            opened.append(Evidence.from_bytes(gzip.compress(json.dumps(content).encode(), 1), "evidence"))
    assert 0 < len(opened) < len(changed)
    for evidence in random.Random(0).sample(opened, 15):
        assert page.render(compare(evidence)).endswith("</html>")


def test_any_cache_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("DETEXT_CACHE_DIR", "cache")
    put("source/shard")
    cache.keep("0" * 64, "source", {"census": {"records": 3}})
    [facts] = Path("cache").glob("*/facts.json")
    (tmp_path / "target").mkdir()
    for _ in each_variant(facts):
        put(facts.with_name("shard"))
        assert cache.fetch("0" * 64, str(tmp_path / "target")) is None
