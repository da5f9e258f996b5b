"""Writes lake_tables.tar.xz. It needs deltalake, pyiceberg[sql-sqlite] and pyarrow, and not DeText.

Each table first has the label 0 in every row, and then the labels 2 and 1.
"""

import tarfile
import tempfile
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog


def rows(*labels):
    days = ["mon", "mon", "a b/é", "a b/é"]
    return pa.table({"query": days, "doc_title": ["rug", "lamp"] * 2, "label": labels * 2, "day": days})


def write_delta(folder):
    for name in ("plain", "checkpointed"):
        path = folder / name
        write_deltalake(path, rows(0, 0), partition_by=["day"])
        write_deltalake(path, rows(2, 0), mode="overwrite")
        if name == "checkpointed":
            DeltaTable(path).create_checkpoint()
            (path / f"_delta_log/{0:020}.json").unlink()  # As the log's clean-up does.
        DeltaTable(path).update({"label": "1"}, predicate="label = 0")
        assert sorted(DeltaTable(path).to_pyarrow_table()["label"].to_pylist()) == [1, 1, 2, 2]


def write_iceberg(folder):
    catalog = SqlCatalog("lake", uri="sqlite:///:memory:", warehouse=folder.as_uri())
    catalog.create_namespace("shop")
    table = catalog.create_table("shop.clicks", rows(0, 0).schema, location=(folder / "iceberg").as_uri())
    table.append(rows(0, 0))
    table.overwrite(rows(2, 1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_delta(Path(scratch))
        write_iceberg(Path(scratch))
        with tarfile.open(Path(__file__).with_name("lake_tables.tar.xz"), "w:xz") as archive:
            for table in sorted(Path(scratch).iterdir()):
                archive.add(table, table.name)
