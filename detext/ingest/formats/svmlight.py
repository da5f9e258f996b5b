"""Reads LETOR and SVMlight files, whose lines are `label qid:7 1:0.5 3:2 # comment`.

LightGBM's variant keeps the sizes of the lists in FILE.query.
"""

import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from detext import storage
from detext.args.groups import RANKING
from detext.errors import DetextError, brief
from detext.ingest import names
from detext.ingest.formats.format import Format, starts_with
from detext.ingest.formats.lines import read_lines
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import LOOK_AHEAD, MAX_LIST_SIZE, Row, too_long

_START = r"(\s*#.*\n)*\s*[-+]?[\d.]+(e[-+]?\d+)?[ \t]+(qid:\S+|\d+:\S+)(\s|$)"
SIZE_SUFFIXES = (".query", ".group")
MOST_DENSE = 4096  # With more features than this, they are read as a sparse column.

_PAIRS = re.compile(r"(?:\d{1,9}:[^\s:]+(?:\s+|$))*", re.ASCII)
_NAMED_KEY = re.compile(r"\s*doc_?id\s*[=:]\s*(\S+)", re.IGNORECASE)
_FIRST_WORD = re.compile(r"[\s#]*(?:(?:id|doc|docno)\s*[=:]\s*)?(\S+?)[,;:#]?(?:\s|$)", re.IGNORECASE)


class Line(NamedTuple):
    """One parsed line: a document's label, its keys, and its ascending feature numbers with their values."""

    number: int
    label: str
    uid: str | None
    doc_key: str | None
    features: np.ndarray
    values: np.ndarray


def rows(path: str, context: ReadContext) -> Iterator[Row]:
    """Yields a row for each line or, with a file of list sizes, for each list. An omitted feature is 0."""
    place, sizes = f"{path}, line", list_sizes(path, context)
    if sizes is None:
        for line in _in_one_layout(filter(None, lines(path, context)), place, context):
            keys = {names.uid_of(context.args): line.uid, names.doc_key_of(context.args): line.doc_key}
            values = {names.label_of(context.args): line.label, **_features(line, place, context)}
            values |= {name: key for name, key in keys.items() if key is not None}
            yield Row(values, place, line.number)
        return
    remaining = lines(path, context)
    for size in sizes:
        group = list(itertools.islice(remaining, size))
        if len(group) < size:
            raise _mismatch(path, sum(sizes), "fewer")
        if good := list(filter(None, group)):
            yield Row(_list(good, place, context), place, good[0].number)
    if any(True for _ in remaining):
        raise _mismatch(path, sum(sizes), "more")


def lines(path: str, context: ReadContext) -> Iterator[Line | None]:
    """Yields each line that has data, parsed; None for a bad line that --max_bad_rows allows."""
    for number, content, comment in data_lines(path, context):
        yield _parse(content, comment, number, path, context)


def data_lines(path: str, context: ReadContext) -> Iterator[tuple[int, str, str]]:
    """Yields the number, the content and the comment of each line that has data."""
    for number, line in enumerate(read_lines(path, context), start=1):
        content, _, comment = line.partition("#")
        if content.strip():
            yield number, content, comment


def parts_of(content: str) -> tuple[str, str | None, str]:
    """Splits a line's content into its label, its qid and its features."""
    label, pairs = (*content.split(None, 1), "")[:2]
    if not pairs.startswith("qid:"):
        return label, None, pairs
    uid, pairs = (*pairs.split(None, 1), "")[:2]
    return label, uid[4:], pairs


def is_well_formed(label: str, pairs: str) -> bool:
    # On a line without a label, the qid or the first feature would pass for one.
    return ":" not in label and bool(_PAIRS.fullmatch(pairs))


def named_key(comment: str) -> str | None:
    """Returns the key in LETOR's `#docid = d1`."""
    match = _NAMED_KEY.match(comment)
    return match[1] if match else None


def first_word(comment: str) -> str | None:
    """Returns what may be a key in RankLib's `# 7555 rambo`."""
    match = _FIRST_WORD.match(comment)
    return match[1] if match else None


def _in_one_layout(parsed: Iterator[Line], place: str, context: ReadContext) -> Iterator[Line]:
    """Yields the lines that, like most of the first, have a qid or have none. A classifier needs neither."""
    first = list(itertools.islice(parsed, LOOK_AHEAD))
    has_qids = 2 * sum(line.uid is not None for line in first) >= len(first)
    for line in itertools.chain(first, parsed):
        if (line.uid is not None) == has_qids or context.args.task_type not in (None, RANKING):
            yield line
        else:
            problem = (
                "has no qid, and other lines have one" if has_qids else "has a qid, and others have none"
            )
            context.reject(DetextError(f"{place} {line.number} {problem}. Give every line its qid."))


def _parse(content: str, comment: str, number: int, path: str, context: ReadContext) -> Line | None:
    label, uid, pairs = parts_of(content)
    try:
        if not is_well_formed(label, pairs):
            raise ValueError
        numbers = np.array(pairs.replace(":", " ").split(), np.float64)
    except ValueError:
        problem = f"{brief(content.strip())} is not in the form `label qid:7 1:0.5 2:3`"
        context.reject(DetextError(f"{path}, line {number}: {problem}. Mend it."))
        return None
    features, values = numbers[::2].astype(np.int64), numbers[1::2]
    if (features[1:] <= features[:-1]).any():
        features, last = np.unique(features[::-1], return_index=True)
        if len(features) < len(values):
            context.warn(f"{path}: a line names a feature twice. The later value counts.")
        values = values[::-1][last]
    key = named_key(comment) or (first_word(comment) if context.has_comment_keys else None)
    return Line(number, label, uid, key, features, values)


def _features(line: Line, place: str, context: ReadContext) -> dict[str, Any]:
    """Returns a line's features as the dense columns, or the sparse column, that the flags ask for."""
    args = context.args
    first = 1 if args.first_feature is None else args.first_feature
    features, values = line.features - first, line.values
    if args.first_feature is not None and (features < 0).any():
        lowest = line.features[0]
        raise DetextError(
            f"{place} {line.number} has feature {lowest}, and the features count from {first}. "
            f"Renumber, or train with --first_feature {lowest}."
        )
    sparse = args.sparse_ftrs_column_names or args.shallow_tower_sparse_ftrs_column_names
    sizes = args.nums_dense_ftrs or args.nums_sparse_ftrs or args.nums_shallow_tower_sparse_ftrs
    size = sum(sizes) or MOST_DENSE
    is_known = (features >= 0) & (features < size)
    if sizes and values[~is_known].any():
        context.warn(
            f"{place.rpartition(',')[0]}: features past {size + first - 1} are new, and are not read."
        )
    features, values = features[is_known], values[is_known]
    if sparse and not args.dense_ftrs_column_names:
        return {f"{sparse[0]}_indices0": features, f"{sparse[0]}_values": values}
    dense = np.zeros(size)
    dense[features] = values
    columns = args.dense_ftrs_column_names or ["dense_features"]
    return dict(zip(columns, np.split(dense, np.cumsum(sizes[:-1], dtype=int)), strict=False))


def _list(group: list[Line], place: str, context: ReadContext) -> dict[str, Any]:
    """Returns the columns of the list whose documents are these lines."""
    docs = [_features(line, place, context) for line in group]
    values: dict[str, Any] = {name: [doc[name] for doc in docs] for name in docs[0]}
    for name in [name.removesuffix("_indices0") for name in values if name.endswith("_indices0")]:
        features = values[f"{name}_indices0"]
        values[f"{name}_indices0"] = np.repeat(np.arange(len(docs)), list(map(len, features)))
        values[f"{name}_indices1"] = np.concatenate(features)
        values[f"{name}_values"] = np.concatenate(values[f"{name}_values"])
    if all(line.doc_key for line in group):
        values[names.doc_key_of(context.args)] = [line.doc_key for line in group]
    return {names.label_of(context.args): [line.label for line in group], **values}


def sizes_file(path: str) -> str | None:
    """Returns the path of the .query or .group file that holds the lists' sizes; None if there is none."""
    stems = (path, re.sub(r"\.(gz|bz2|xz|zst)$", "", path))
    return next(filter(storage.is_file, (stem + suffix for stem in stems for suffix in SIZE_SUFFIXES)), None)


def list_sizes(path: str, context: ReadContext) -> list[int] | None:
    file = sizes_file(path)
    if file is None:
        return None
    sizes = []
    for number, line in enumerate(map(str.strip, read_lines(file, context)), start=1):
        if line and not re.fullmatch(r"[0-9]{1,9}", line):
            raise DetextError(f"{file}, line {number}: {brief(line)} is not a list's size. Mend it.")
        sizes.append(int(line or 0))
        if sizes[-1] > MAX_LIST_SIZE:
            raise too_long(f"{file}, line {number}")
    return sizes


def _mismatch(path: str, total: int, side: str) -> DetextError:
    return DetextError(f"{path} has {side} rows than the {total:,} that {sizes_file(path)} counts. Mend one.")


SVMLIGHT = Format(rows, starts_with(_START))
