"""Reads a block's columns as texts, numbers and keys, with no Python for each row.

Arrow converts what is plain. Anything else goes to the readers of `cells`, which alone know the odd spellings
and word the errors, but only once for each distinct value.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detext.args.column_roles import DATE
from detext.data.table import strings_of, taken
from detext.errors import DetextError
from detext.ingest.formats.block import Block
from detext.ingest.formats.column import Column, is_number, is_text, values_of
from detext.ingest.formats.row import MAX_TEXT_BYTES, Row
from detext.ingest.records import cells
from detext.ingest.records.keys import key_text, key_types
from detext.ingest.records.reader import RecordReader
from detext.spec.dates import SECONDS_IN_DAY

Part = TypeVar("Part")

_NUMBER_BITS = 40
_ISO_TIME = r"^(|[12]\d{3}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d+)?(Z| UTC|\+00:00)?)?)$"


class Places:
    """Codes the file and the line of a row as one integer, for messages."""

    def __init__(self) -> None:
        self._files: list[str] = []

    def of(self, block: Block) -> np.ndarray:
        if self._files[-1:] != [block.place]:
            self._files.append(block.place)
        return (len(self._files) - 1) << _NUMBER_BITS | block.numbers

    def files(self, codes: np.ndarray) -> np.ndarray:
        return codes >> _NUMBER_BITS

    def row(self, code: int) -> Row:
        file, number = divmod(int(code), 1 << _NUMBER_BITS)
        return Row({}, self._files[file], number)


def in_good_parts(
    convert: Callable[[slice], Part], span: slice, reject: Callable[[int, DetextError], None]
) -> Iterator[Part]:
    """Yields `convert(span)`. A span that fails is halved, until `reject` can be told each bad item."""
    try:
        part = convert(span)
    except DetextError as error:
        if span.stop - span.start == 1:
            return reject(span.start, error)
    else:
        yield part
        return
    middle = (span.start + span.stop) // 2
    for half in (slice(span.start, middle), slice(middle, span.stop)):
        yield from in_good_parts(convert, half, reject)


def place_of(block: Block, index: int) -> Row:
    """Returns a row without its values, which the functions here name in their errors."""
    return Row({}, block.place, int(block.numbers[index]), has_decimal_commas=block.has_decimal_commas)


def strings(column: Column, read: Callable[[list[Any]], list[bytes]], takes_lines: bool = False) -> pa.Array:
    """Returns a column as large_binary. With `takes_lines`, `read` gives a list's items a line each."""
    plain: Any = _joined_lines(column) if takes_lines and _is_list(column) else column
    if is_text(plain) or _is_integer(plain):
        texts = plain.cast(pa.large_string()).fill_null("")
        if pc.max(pc.binary_length(texts)).as_py() <= MAX_TEXT_BYTES:
            return texts.view(pa.large_binary())
    values, places = distinct_cells(column)
    return taken(strings_of(read(values)), places)


def numbers(column: Column, name: str, reader: RecordReader, place: Row) -> np.ndarray:
    """Returns the label, or a dense or auxiliary column, as [n, width]."""
    schema = reader.schema
    is_date = schema.kinds.get(name) == DATE
    if is_date and (times := _iso_seconds(column)) is not None:
        return reader.typed(name, times[:, None] / SECONDS_IN_DAY)
    is_mapped = name == schema.label and (schema.label_map or schema.absent_label is not None)
    is_plain = not (is_mapped or is_date or (place.has_decimal_commas and is_text(column)))
    values: Any = _floats(column, schema.dense.get(name, 1)) if is_plain else None
    values, places = distinct_cells(column) if values is None else (values, slice(None))
    converted = reader.column(place._replace(values={name: values}), name, len(values))
    return converted.reshape(len(values), -1)[places]


def keys(column: Column, name: str, place: Row) -> tuple[pa.Array, np.ndarray]:
    """Returns the keys of a side table as `key_text` writes them, and their `key_types`."""
    if isinstance(column, pa.Array) and (is_text(column) or _is_integer(column)) and not column.null_count:
        types = key_types([0 if _is_integer(column) else ""]).repeat(len(column))
        return strings(column, lambda values: cells.texts(place, name, values)), types
    values, places = distinct_cells(column)
    typed = [cells.key(place, name, cells.single(place._replace(values={name: one}), name)) for one in values]
    return taken(strings_of([key_text(key).encode() for key in typed]), places), key_types(typed)[places]


def are_whole_numbers(column: Column) -> bool:
    if isinstance(column, pa.Array):
        return _is_integer(column) and not column.null_count
    return all(type(value) is int for value in column)


def seconds(texts: pa.Array, name: str, place: Row) -> np.ndarray:
    """Returns times as `cells.earliest` reads each, float64 [n]."""
    encoded = texts.view(pa.large_string()).dictionary_encode()
    distinct, places = encoded.dictionary, np.asarray(encoded.indices)
    values = _floats(distinct, 1)
    values = _iso_seconds(distinct) if values is None else values
    if values is None or np.isinf(values).any():
        rows = (place._replace(values={name: one}) for one in values_of(distinct))
        values = np.array([cells.earliest(row, name) for row in rows])
    return cells.in_seconds(values)[places]


def canonical_keys(keys: pa.Array) -> pa.Array:
    """Returns `cells.canonical_key` of each, as large_binary."""
    texts = pc.utf8_trim_whitespace(keys.view(pa.large_string()))
    if pc.any(pc.match_substring(texts, ".0")).as_py():
        texts = pc.replace_substring_regex(texts, f"^{cells.WHOLE_FLOAT.pattern}$", r"\1")
    return texts.view(pa.large_binary())


def distinct_cells(column: Column) -> tuple[list[Any], np.ndarray]:
    """Returns the cells as Python objects, without repeats where Arrow can tell, and each row's index."""
    if isinstance(column, pa.DictionaryArray):
        column = column.dictionary_decode()
    if isinstance(column, pa.Array) and not pa.types.is_nested(column.type):
        with contextlib.suppress(pa.ArrowNotImplementedError):
            encoded = column.dictionary_encode(null_encoding="encode")
            return values_of(encoded.dictionary), np.asarray(encoded.indices)
    return values_of(column), np.arange(len(column))


def _joined_lines(lists: pa.Array) -> pa.Array:
    """Returns lists of texts with a line for each. Other lists, and those with an empty item, stay lists."""
    items = lists.flatten()
    is_plain = is_text(items) and not items.null_count and pc.min(pc.binary_length(items)).as_py() != 0
    return pc.binary_join(lists.cast(pa.list_(pa.string())), "\n") if is_plain else lists


def _floats(column: Column, width: int) -> np.ndarray | None:
    """Returns plain numbers as float64 [n], or plain vectors as [n, width]; None for anything else."""
    if _is_list(column) and is_number(items := column.flatten()):
        lengths = np.asarray(pc.list_value_length(column).fill_null(-1))
        if width == 1 or ((lengths != width) & (lengths != -1)).any() or (flat := _floats(items, 1)) is None:
            return None
        vectors = np.full((len(column), width), np.nan)
        vectors[lengths == width] = flat.reshape(-1, width)
        return vectors
    if width == 1 and (is_text(column) or is_number(column) or isinstance(column, pa.BooleanArray)):
        known: Any = _without_blanks(column) if is_text(column) else column
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return np.asarray(known.cast(pa.float64(), safe=False))
    return None


def _iso_seconds(column: Column) -> np.ndarray | None:
    """Returns ISO dates and times in UTC as whole seconds since 1970, float64 [n]; None for anything else."""
    if is_text(column) and pc.all(pc.match_substring_regex(column, _ISO_TIME)).as_py():
        with contextlib.suppress(pa.ArrowInvalid):
            whole = pc.utf8_slice_codeunits(_without_blanks(column), 0, len("2024-03-31 14:05:00"))
            return np.asarray(whole.cast(pa.timestamp("s")).cast(pa.int64()).cast(pa.float64()))
    return None


def _without_blanks(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(texts, ""), None, texts)


def _is_integer(column: Column) -> bool:
    return isinstance(column, pa.IntegerArray)


def _is_list(column: Column) -> bool:
    is_map = isinstance(column, pa.MapArray)
    return isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray) and not is_map
