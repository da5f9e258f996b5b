"""Writes predictions in the format that the file's name asks for, and recognises such files."""

import contextlib
import csv
import io
import itertools
import json
import pickle
import re
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, BinaryIO

from detext import storage
from detext.errors import DetextError

Rows = Iterable[dict[str, Any]]
Fields = Generator[list[str] | None, None, None]  # Each row's fields; None for a row that we did not write.

UNKNOWN_KEY = "unknown_key"  # Marks a row whose key a joined file lacks.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")
_PARQUET_GROUP, _SPOOLED = 65_536, 1024
_RANKED = ["uid", "doc_id", "score", "rank"]
_CLASSIFIED = ["uid", "label", "probabilities"]
# With none: a Parquet file of no rows.
_PREDICTION_FIELDS = [_RANKED, [*_RANKED, "row"], _CLASSIFIED, [*_CLASSIFIED, "score"], []]
_EXTRAS = ("probability", "base", "contributions", "feature_contributions", UNKNOWN_KEY)
_TREC_LINE = re.compile(rb"\S+ Q0 \S+ \d+ \S+ detext\n")


def writer_for(path: str, rankings: bool = True) -> Callable[..., int]:
    """Returns a function that writes rows to `path`, whole or not at all, and returns their number.

    Its second argument is the `target`, if `path` is a link. Without `rankings`, a .trec file is refused.
    """
    path = storage.admit(path)
    writers = {suffix: write for suffix, write in _WRITERS.items() if rankings or suffix != "trec"}
    write = writers.get(_suffix(path))
    if write is None:
        raise DetextError(f"--output_file {path} must end in one of .{', .'.join(writers)}.")

    def write_file(rows: Rows, target: str = path) -> int:
        counter = itertools.count()
        with storage.writing(target) as stream:
            write((row for row, _ in zip(rows, counter, strict=False)), stream)
        return next(counter)

    return write_file


def evenly_marked(rows: Rows) -> Iterator[dict[str, Any]]:
    """Gives every row the field `unknown_key` if any has it, since a table's first row fixes its columns."""
    remaining, count, has_any = iter(rows), 0, False
    with storage.explained("keep predictions in", tempfile.gettempdir()), tempfile.TemporaryFile() as spool:
        while chunk := list(itertools.islice(remaining, _SPOOLED)):
            count, has_any = count + 1, has_any or any(UNKNOWN_KEY in row for row in chunk)
            pickle.dump(chunk, spool)
        spool.seek(0)
        for row in itertools.chain.from_iterable(pickle.load(spool) for _ in range(count)):
            if has_any:
                row[UNKNOWN_KEY] = row.pop(UNKNOWN_KEY, False)  # It comes last in every row.
            yield row


def holds_predictions(path: str) -> bool:
    """Whether `detext predict` wrote this file."""
    fields = written_fields(path)
    usual = fields and [name for name in fields if name.partition(".")[0] not in _EXTRAS]
    return usual in _PREDICTION_FIELDS and bool(usual) == bool(fields)


def written_fields(path: str) -> list[str] | None:
    """Returns the fields of a file that is, in every row, as these writers leave it; None for any other."""
    readers = {"jsonl": _jsonl_fields, "csv": _csv_fields, "parquet": _parquet_fields, "trec": _trec_fields}
    try:
        with contextlib.closing(readers[_suffix(path)](path)) as rows:
            first = next(rows, None)
            return first if all(fields == first for fields in rows) else None
    except (KeyError, ValueError, RecursionError, OSError, csv.Error):
        return None


def _suffix(path: str) -> str:
    return path.rpartition(".")[2].lower()


def _jsonl(rows: Iterator[dict[str, Any]], stream: BinaryIO) -> None:
    stream.writelines(map(_json_line, rows))


def _json_line(row: dict[str, Any]) -> bytes:
    return json.dumps(row, ensure_ascii=False).encode() + b"\n"


def _csv(rows: Iterator[dict[str, Any]], stream: BinaryIO) -> None:
    text = io.TextIOWrapper(stream, "utf-8", newline="", write_through=True)
    table = csv.writer(text)
    for index, row in enumerate(map(_flat, rows)):
        if index == 0:
            table.writerow(row)
        table.writerow(map(_cell, row.values()))
    text.detach()


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    """Returns the row with a column such as contributions.title for each entry of an object."""
    flat: dict[str, Any] = {}
    for name, value in row.items():
        flat |= {f"{name}.{key}": one for key, one in value.items()} if type(value) is dict else {name: value}
    return flat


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
    import pyarrow as pa  # The help imports this module, and must not wait for Arrow.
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


def _jsonl_fields(path: str) -> Fields:
    with storage.open_read(path) as lines:
        for line in lines:
            row = json.loads(line)
            yield list(row) if isinstance(row, dict) and row and _json_line(row) == line else None


def _csv_fields(path: str) -> Fields:
    with io.TextIOWrapper(storage.open_read(path), "utf-8", newline="") as text:
        line = text.readline()
        header = next(csv.reader([line]), [])
        yield header if line.endswith("\r\n") and line.startswith("uid") else None
        # A classifier's probabilities may pass the csv module's limit on a cell, so quoted ones are emptied.
        for row in csv.reader(re.sub(r'"\[[^"]*\]"', "", line) for line in text):
            yield header if len(row) == len(header) else None


def _trec_fields(path: str) -> Fields:
    with storage.open_read(path) as lines:
        yield from (_RANKED if _TREC_LINE.fullmatch(line) else None for line in lines)


def _parquet_fields(path: str) -> Fields:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with contextlib.suppress(pa.ArrowException), storage.open_seekable(path) as stream:
        file = pq.ParquetFile(stream)
        # pandas and Spark add their own metadata, and DuckDB leaves out Arrow's.
        yield file.schema_arrow.names if set(file.metadata.metadata or {}) == {b"ARROW:schema"} else None


_WRITERS = {"jsonl": _jsonl, "csv": _csv, "parquet": _parquet, "trec": _trec}
