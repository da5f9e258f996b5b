"""Tables that deltalake and pyiceberg wrote and then changed; see make_lake_tables.py."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from detext import storage
from test.ingest.catalogues import column, saved
from test.ingest.reading import records_of, refusal

ROWS = [{"query": "rug", "doc_title": title, "label": label} for title, label in [("rug", 2), ("lamp", 1)]]


@pytest.fixture
def lake(tmp_path):
    (folder := tmp_path / "lake").mkdir()
    subprocess.run(["tar", "-xf", Path(__file__).with_name("lake_tables.tar.xz"), "-C", folder], check=True)
    (folder / "hudi/.hoodie").mkdir(parents=True)
    (folder / "hudi/.hoodie/hoodie.properties").write_text("hoodie.table.name=clicks\n")
    (folder / "hudi/day=mon").mkdir()
    saved(folder / "hudi/day=mon/f1-0_0-1-1_20240331120000000.parquet", ROWS)
    return folder


@pytest.fixture(params=["local", "s3"])
def anywhere(request, lake):
    if request.param == "local":
        return lake
    bucket = request.getfixturevalue("s3")
    for file in filter(Path.is_file, lake.rglob("*")):
        storage.write_bytes(f"{bucket}/{file.relative_to(lake)}", file.read_bytes())
    return bucket


def labels(path):
    return [sorted(one) for one in column(records_of(str(path)), "label")]


def commit(table, *actions, version=3):
    (table / f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def test_only_the_live_files_of_a_delta_table_are_read(anywhere):
    assert labels(f"{anywhere}/checkpointed") == [[1, 2]] * 2
    for below, lists in {"": 2, "*/*.parquet": 2, "day=mon": 1, "day=mon/part-*": 1}.items():
        assert labels(f"{anywhere}/plain/{below}") == [[1, 2]] * lists


def test_iceberg_and_hudi_are_refused(anywhere):
    for path in ("iceberg", "iceberg/data", "iceberg/data/*.parquet"):
        assert f"{anywhere}/iceberg is an Iceberg table" in refusal(labels, f"{anywhere}/{path}")
    for path in ("hudi", "hudi/day=mon", "hudi/*/*.parquet"):
        assert f"{anywhere}/hudi is a Hudi table" in refusal(labels, f"{anywhere}/{path}")


def test_a_table_is_found_from_above_from_within_and_through_a_link(lake, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(lake / "plain/day=mon")
    shutil.copytree(lake / "plain", tmp_path / "above/clicks")
    monkeypatch.chdir(lake / "plain/day=mon")
    assert labels(tmp_path / "above") == [[1, 2]] * 2
    assert labels(tmp_path / "link") == labels(".") == labels("*.parquet") == [[1, 2]]


def test_a_removed_file_is_not_read_even_by_its_name(lake):
    files = sorted(map(str, lake.glob("plain/day=mon/*.parquet")))
    assert labels(",".join(files)) == [[1, 2]]  # As a shell expands a glob.
    [live] = storage.expand(f"{lake}/plain/day=mon", "train_file")
    assert "holds none of its current rows" in refusal(labels, next(one for one in files if one != live.path))


@pytest.mark.parametrize(
    ("action", "problem"),
    [
        ({"add": {"path": "a.parquet", "deletionVector": {"cardinality": 1}}}, "has deletion vectors"),
        ({"add": {"path": "s3://elsewhere/a.parquet"}}, "by their full paths"),
        ({"add": {"path": "Xy/a.parquet", "partitionValues": {"day": "mon"}}}, "not name=value folders"),
        ({"metaData": {"configuration": {"delta.columnMapping.mode": "name"}}}, "has column mapping"),
        ({"protocol": {"readerFeatures": ["catalogManaged"]}}, "has the feature catalogManaged"),
        ({"add": {"path": "day=tue/a.parquet"}}, "lacks its file day=tue/a.parquet"),
        ({"remove": "a.parquet"}, "has a damaged log"),
    ],
)
def test_a_delta_table_that_needs_more_than_its_files_is_refused(lake, action, problem):
    commit(lake / "plain", action)
    assert problem in refusal(labels, lake / "plain")


def test_a_gap_in_the_log_is_refused(lake):
    commit(lake / "plain", {"commitInfo": {}}, version=4)
    assert "lacks some of its versions" in refusal(labels, lake / "plain")


def test_a_folder_named_metadata_makes_no_table(tmp_path):
    for name in ("metadata", "data"):
        (tmp_path / name).mkdir()
    (tmp_path / "metadata/notes.json").write_text("{}")
    saved(tmp_path / "data/a.parquet", ROWS)
    assert labels(tmp_path / "data") == [[1, 2]]
