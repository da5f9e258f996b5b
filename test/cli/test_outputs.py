"""An output replaces only an earlier output of its own kind."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from detext import storage
from detext.cli.main import main
from detext.inference.prediction_files import holds_predictions, writer_for
from test.stored import contents, put, refusal, stored  # noqa: F401
from test.support import SAMPLES

pytestmark = pytest.mark.usefixtures("stored")

REPORT = "report cnn --output_file"
PREDICT = "predict --model_dir cnn --input_file records --output_file"
EMBED = "embed --model_dir cnn --input_file data.jsonl --output_file"
EVALUATE = "evaluate --input_file qrels --run_file run.trec --output_file"
RANKED = [
    {"uid": "é,\n", "doc_id": "=1", "score": 0.5, "rank": 1},
    {"uid": "q", "doc_id": "d", "score": 1e-9, "rank": 2},
]


@pytest.fixture(autouse=True)
def judged(stored):  # noqa: F811
    put("qrels", "q 0 a 1\nq 0 b 0\n")
    put("run.trec", "q Q0 a 1 2.0 detext\nq Q0 b 2 1.0 detext\n")


@pytest.mark.parametrize(
    "words",
    [
        f"{REPORT} data.jsonl",
        f"{REPORT} lstm/export/saved_model.pb",
        f"{REPORT} cnn/hparams",
        f"{REPORT} lstm/evidence.json.gz",  # It does not exist yet.
        f"{REPORT} cnn/export",
        f"{REPORT} vectors.parquet",
        f"{PREDICT} data.jsonl",
        f"{PREDICT} vectors.parquet",
        f"{PREDICT} run.trec --run_file ./run.trec",
        f"{EMBED} table.parquet",
        f"{EVALUATE} data.jsonl",
        f"{EVALUATE} cnn.jsonl",  # Predictions.
        f"{EVALUATE} uids.csv",
        "report lstm",
    ],
)
def test_other_files_are_refused(words, capsys):
    pq.write_table(pa.table({"doc_id": ["a"], "doc_ftrs": [[1.0]]}), "table.parquet")
    Path("uids.csv").write_bytes(b"uid\r\nq\r\n")
    put("lstm/report.html", "<!doctype html><title>My report</title>")
    assert "--output_file" in refusal(words, capsys)


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_to_data_is_refused(link, capsys):
    link("data.jsonl", "link.jsonl")
    assert "holds something other than" in refusal(f"{PREDICT} link.jsonl", capsys)


def test_a_link_to_an_earlier_output_stays_a_link():
    put("page.html", Path("cnn/report.html").read_text().replace("Importance", "Stale"))
    os.symlink("page.html", "latest")
    main(f"{REPORT} latest".split())
    assert os.readlink("latest") == "page.html" and "Stale" not in Path("page.html").read_text()


@pytest.mark.parametrize(
    "words",
    [f"{REPORT} out.html", f"{PREDICT} out.csv", f"{EMBED} out.parquet"]
    + [f"{EVALUATE} out.{suffix}" for suffix in ("csv", "jsonl", "parquet")],
)
def test_an_empty_file_and_an_earlier_output_are_replaced(words):
    out = Path(words.split()[-1])
    out.touch()
    put(f"{out}.partial")
    main(words.split())
    first, inode = contents(), out.stat().st_ino
    main(words.split())
    assert contents() == first and out.stat().st_size and out.stat().st_ino != inode
    assert Path(f"{out}.partial").read_text() == "mine"


def test_the_first_releases_outputs_are_replaced():
    before = Path("vectors.parquet").read_bytes()
    main(f"{EMBED} vectors.parquet".split())
    assert Path("vectors.parquet").read_bytes() != before and holds_predictions("cnn.jsonl")


def test_metrics_replace_other_metrics():
    main(f"{EVALUATE} out.csv".split())
    main(f"{EVALUATE} out.csv --all_metrics mrr@3".split())
    assert Path("out.csv").read_text().split() == ["uid,mrr@3", "q,1.0"]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_predictions_are_told_from_tables_like_them(suffix):
    classified = [{"uid": 0, "label": ['a"]'], "probabilities": [0.123456789] * 20_000}]
    for rows in (RANKED, [row | {"row": 3} for row in RANKED], classified):
        writer_for(f"out.{suffix}")(rows)
        assert holds_predictions(f"out.{suffix}")
    writer_for(f"out.{suffix}")([row | {"label": 1} for row in RANKED])
    assert not holds_predictions(f"out.{suffix}")
    frame = pd.DataFrame(RANKED)
    frame.to_csv("mine.csv", index=False)
    frame.to_parquet("mine.parquet")
    frame.to_json("mine.jsonl", orient="records", lines=True)
    assert not holds_predictions(f"mine.{suffix}")
    shutil.copy("cnn/export/saved_model.pb", f"binary.{suffix}")
    assert not holds_predictions(f"binary.{suffix}")


@pytest.mark.parametrize(
    ("name", "line"), [("cnn.jsonl", '{"note": "mine"}\n'), ("run.trec", "q Q0 c 3 0.5 bm25\n")]
)
def test_predictions_that_someone_added_to_are_theirs(name, line):
    assert holds_predictions(name)
    put(name, Path(name).read_text() + line)
    assert not holds_predictions(name)


def test_a_conversion_that_fails_at_the_end_leaves_no_folder_in_the_way(monkeypatch):
    words = ["convert", str(SAMPLES / "dev.jsonl"), "--output_dir", "out", "--split", "1", "1"]
    write = storage.write_bytes

    def interrupted(path, content):
        if path.endswith("_manifest.json"):
            raise KeyboardInterrupt
        write(path, content)

    monkeypatch.setattr(storage, "write_bytes", interrupted)
    with pytest.raises(SystemExit, match="130"):
        main(words)
    assert not Path("out").exists()
