"""Reads TREC's qrels and runs, and BEIR's qrels. They hold only keys; `inputs.collection` adds the texts."""

import math
from collections.abc import Iterator

from detext import storage
from detext.errors import DetextError, brief
from detext.ingest.formats.format import Format, starts_with
from detext.ingest.formats.reading import Reading
from detext.ingest.formats.row import Row, lines_of

_COMMENTS = r"(\s*#.*\n)*\s*"
_BEIR_HEADER = "query-id"
_QRELS_START = (
    rf"{_COMMENTS}({_BEIR_HEADER}\tcorpus-id\t|[^\s,;]+[ \t]+(Q0|[\d.]+)[ \t]+\S+[ \t]+-?[\d.]+\s*(\n|$))"
)
_RUN_START = rf"{_COMMENTS}\S+[ \t]+(Q0|0)[ \t]+\S+[ \t]+\d+[ \t]+\S+[ \t]+\S"


def qrels_rows(path: str, reading: Reading) -> Iterator[Row]:
    return _rows(path, reading, "query 0 document label", {4: (0, 2, 3), 3: (0, 1, 2)})


def run_rows(path: str, reading: Reading) -> Iterator[Row]:
    return _rows(path, reading, "query Q0 document rank score tag", {6: (0, 2, 4)})


def _rows(path: str, reading: Reading, form: str, layouts: dict[int, tuple[int, ...]]) -> Iterator[Row]:
    """Yields a row of `uid`, `doc_id` and `value` (the label or score) for each line.

    `layouts` maps a line's number of fields to the indices of those three. `form` describes a line in
    errors.
    """
    place, separator = f"{path}, line", None
    with storage.open_text(path, reading.args.encoding) as text:
        for number, line in enumerate(lines_of(text, path), start=1):
            line = line.lstrip("\ufeff").strip()  # Files joined with cat keep their byte-order marks.
            if line.startswith(f"{_BEIR_HEADER}\t"):
                separator = "\t"  # Its keys may hold spaces.
            elif line and not line.startswith("#"):
                fields = line.split(separator)[:6]
                try:
                    uid, doc, value = (fields[index] for index in layouts[len(fields)])
                    if not math.isfinite(float(value)):
                        raise ValueError
                except (KeyError, ValueError):
                    reading.reject(DetextError(f"{place} {number}: {brief(line)} is not `{form}`. Mend it."))
                else:
                    yield Row({"uid": uid, "doc_id": doc, "value": float(value)}, place, number)


QRELS = Format(qrels_rows, starts_with(_QRELS_START))
RUN = Format(run_rows, starts_with(_RUN_START))
