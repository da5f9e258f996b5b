"""Writes predictions, as they stream by, in the format that the file's name asks for."""

import csv
import io
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

from detext import storage
from detext.errors import DetextError

Rows = Iterable[dict[str, Any]]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")
_PARQUET_GROUP = 65_536


def writer_for(path: str, rankings: bool = True) -> Callable[[Rows], int]:
    """Returns a function that writes rows to `path`, whole or not at all, and returns their number.

    Without `rankings`, a .trec file is refused.
    """
    path = storage.admit(path)
    writers = {suffix: write for suffix, write in _WRITERS.items() if rankings or suffix != "trec"}
    write = writers.get(path.rpartition(".")[2].lower())
    if write is None:
        raise DetextError(f"--output_file {path} must end in one of .{', .'.join(writers)}.")

    def write_file(rows: Rows) -> int:
        counter = itertools.count()
        with storage.writing(path) as stream:
            write((row for row, _ in zip(rows, counter, strict=False)), stream)
        return next(counter)

    return write_file


def _jsonl(rows: Iterator[dict[str, Any]], stream: BinaryIO) -> None:
    stream.writelines(json.dumps(row, ensure_ascii=False).encode() + b"\n" for row in rows)


def _csv(rows: Iterator[dict[str, Any]], stream: BinaryIO) -> None:
    text = io.TextIOWrapper(stream, "utf-8", newline="", write_through=True)
    table = csv.writer(text)
    for index, row in enumerate(rows):
        if index == 0:
            table.writerow(row)
        table.writerow(map(_cell, row.values()))
    text.detach()


def _cell(value: Any) -> Any:
    """Returns a CSV cell. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    return "'" + value if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def _trec(rows: Iterator[dict[str, Any]], stream: BinaryIO) -> None:
    for row in rows:
        if "rank" not in row:
            raise DetextError("A .trec file holds rankings, and this model is a classifier. Use .jsonl.")
        for key in map(str, (row["uid"], row["doc_id"])):
            if key.split() != [key]:
                raise DetextError(
                    f"A .trec file cannot hold the key {key!r}, empty or with a space. Use .jsonl."
                )
        stream.write(f"{row['uid']} Q0 {row['doc_id']} {row['rank']} {row['score']!r} detext\n".encode())


def _parquet(rows: Iterator[dict[str, Any]], stream: BinaryIO) -> None:
    import pyarrow as pa  # Slow to import, and only this format needs it.
    import pyarrow.parquet as pq

    groups = iter(lambda: list(itertools.islice(rows, _PARQUET_GROUP)), [])
    try:
        first = pa.Table.from_pylist(next(groups, []))
        with pq.ParquetWriter(stream, first.schema) as file:
            file.write_table(first)
            for group in groups:
                file.write_table(pa.Table.from_pylist(group, first.schema))
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError) as error:
        raise DetextError(
            f"Parquet needs keys of one type ({error}). Make them all text, or use .jsonl."
        ) from error


_WRITERS = {"jsonl": _jsonl, "csv": _csv, "parquet": _parquet, "trec": _trec}
