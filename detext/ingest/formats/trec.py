"""Reads TREC's qrels and runs, and BEIR's qrels. They hold only keys; `inputs.collection` adds the texts."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator

from detext import storage
from detext.errors import DetextError, brief
from detext.ingest import names
from detext.ingest.formats.format import Format
from detext.ingest.formats.lines import read_lines
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import LOOK_AHEAD, Row

_BEIR_HEADER = "query-id\t"
_QRELS_LINE = re.compile(r"[^\s,;]+[ \t]+(Q0|[\d.]+)[ \t]+\S+[ \t]+-?[\d.]+$")
_RUN_LINE = re.compile(r"\S+[ \t]+(Q0|0)[ \t]+\S+[ \t]+\d+[ \t]+\S+[ \t]+\S")
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?", re.IGNORECASE)

# A layout names the fields of a line.
_TREC_QRELS = ("query", "0", "document", "label")
_BEIR_QRELS = ("query", "document", "label")
_RUN = ("query", "Q0", "document", "rank", "score", "tag")

Layout = tuple[str, ...]


def qrels_rows(path: str, context: ReadContext) -> Iterator[Row]:
    return _rows(path, context, _qrels_layout)


def run_rows(path: str, context: ReadContext) -> Iterator[Row]:
    return _rows(path, context, _run_layout)


def _qrels_layout(first: list[list[str]]) -> Layout:
    """Returns the layout of most of the first lines. `q1 0 102` may lack its label, so it has no vote."""
    widths = Counter(len(fields) for fields in first if len(fields) != 3 or fields[1] not in ("0", "Q0"))
    return _TREC_QRELS if widths[4] >= max(widths[3], 1) else _BEIR_QRELS


def _run_layout(first: list[list[str]]) -> Layout:
    """Returns the layout of most of the first lines, whose tag may have several words."""
    widths = Counter(sorted(max(len(fields), len(_RUN)) for fields in first))
    return _RUN + ("tag",) * (max(widths, key=widths.__getitem__, default=0) - len(_RUN))


def _rows(path: str, context: ReadContext, layout_of: Callable[[list[list[str]]], Layout]) -> Iterator[Row]:
    """Yields a row of `uid`, `doc_id` and `value` (the label or score) for each line.

    All lines have one layout, or else a missing field would shift the others into its place.
    """
    place, separator = f"{path}, line", None
    lines = _data_lines(read_lines(path, context))
    first = list(itertools.islice(lines, LOOK_AHEAD))
    above_header = itertools.takewhile(lambda line: not line[1].startswith(_BEIR_HEADER), first)
    layout = layout_of([line.split() for _, line in above_header])
    for number, line in itertools.chain(first, lines):
        if line.startswith(_BEIR_HEADER):
            separator, layout = "\t", layout_of([line.split("\t")])  # Its keys may hold spaces.
        elif values := _values(line.split(separator), layout):
            yield Row(values, place, number)
        else:
            problem = f"{brief(line)} is not `{' '.join(layout)}`, the layout of this file"
            context.reject(DetextError(f"{place} {number}: {problem}. Mend it."))


def _data_lines(lines: Iterator[str]) -> Iterator[tuple[int, str]]:
    """Yields the lines that are neither blank nor comments, with their numbers."""
    for number, line in enumerate(lines, start=1):
        line = line.strip()
        if line and not line.startswith("#"):
            yield number, line


def _values(fields: list[str], layout: Layout) -> dict[str, str | float] | None:
    """Returns a line's keys and its label or score; None if it breaks the layout."""
    is_run = layout[-1] == "tag"
    # trec_eval ignores words after the tag. A number in the tag's place is a score that has shifted.
    if len(fields) != len(layout) and not (is_run and fields[5:] and not _NUMBER.fullmatch(fields[5])):
        return None
    doc, value = (fields[2], fields[4]) if is_run else fields[-2:]
    try:
        number = float(value)
    except ValueError:
        return None
    return {"uid": fields[0], "doc_id": doc, "value": number} if doc and math.isfinite(number) else None


def _form_of(head: bytes) -> re.Pattern[str] | None:
    """Returns the pattern of a qrels or a run line, whichever most lines follow. The first may be bad."""
    lines = [line for _, line in _data_lines(iter(storage.decoded(head).split("\n")))]
    if not lines or lines[0].startswith(f"{_BEIR_HEADER}corpus-id\t"):
        return _QRELS_LINE if lines else None
    matched = {form: [bool(form.match(line)) for line in lines] for form in (_QRELS_LINE, _RUN_LINE)}
    form = max(matched, key=lambda form: sum(matched[form]))
    if _QRELS_LINE.match(lines[0]) or _RUN_LINE.match(lines[0]):
        return form
    above = lines[: [*matched[form], True].index(True)]
    return form if 2 * sum(matched[form]) >= len(lines) and not any(map(_may_be_header, above)) else None


def _may_be_header(line: str) -> bool:
    """Whether the line may head a table of numbers, whose rows can look like qrels."""
    fields = line.split()
    has_number = "Q0" in fields or any(map(_NUMBER.fullmatch, fields))
    return not has_number or any(map(names.is_label, fields))


QRELS = Format(qrels_rows, lambda head: _form_of(head) is _QRELS_LINE)
RUN = Format(run_rows, lambda head: _form_of(head) is _RUN_LINE)
