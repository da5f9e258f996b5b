"""Reads TFRecord files of tf.train.Example, or of TF-Ranking's ExampleListWithContext.

Training reads them with tf.data. This reader serves the checks: it can say which record is damaged.
"""

import functools
import itertools
import re
import struct
from collections.abc import Iterator, Sequence
from typing import IO, Any

import google_crc32c
import numpy as np
from google.protobuf.message import DecodeError

from detext import storage
from detext.errors import DetextError
from detext.ingest.formats.format import Format
from detext.ingest.formats.protos import Example, ExampleListWithContext
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import MAX_RECORD_BYTES, Row, too_large
from detext.spec.schema import FLOAT64

_HEADER = struct.Struct("<QI")  # The record's length, and a checksum of that.
_FOOTER = struct.Struct("<I")  # A checksum of the record.


def recognises(head: bytes) -> bool:
    """Whether the bytes start with a TFRecord header: a length and its correct checksum."""
    return len(head) >= _HEADER.size and _HEADER.unpack_from(head)[1] == _checksum(head[:8])


def recognises_lists(head: bytes) -> bool:
    """Whether the bytes start a TFRecord file of ExampleListWithContext, as opposed to tf.train.Example.

    Both messages open with three nested length-delimited fields. In an Example the third holds a feature's
    name; in a list it holds yet another field.
    """
    record = head[_HEADER.size :]
    for _ in range(3):
        length = re.match(rb"[\x0a\x12][\x80-\xff]{0,4}[\x00-\x7f]", record)
        record = record[length.end() :] if length else b""
    return recognises(head) and re.match(rb"\x0a[\x01-\xff]|\x12", record) is not None


def compression_of(path: str) -> str | None:
    """Returns the file's compression as tf.data names it; None if tf.data cannot read it."""
    with storage.open_read(path) as stream:
        head = stream.read(_HEADER.size)
    if recognises(head):
        return ""
    return "GZIP" if head.startswith(b"\x1f\x8b") else None


def rows(path: str, context: ReadContext) -> Iterator[Row]:
    with storage.open_read(path) as stream, storage.decompressed(stream, path) as content:
        yield from rows_in(content, path)


def rows_in(content: IO[bytes], path: str) -> Iterator[Row]:
    """Yields a row for each tf.train.Example in a decompressed stream. `path` names it in errors."""
    place = f"{path}, record"
    for number, record in enumerate(records_in(content, path), start=1):
        yield example_row(record, place, number)


def example_row(record: bytes, place: str, number: int, only: Sequence[str] = ()) -> Row:
    """Parses one serialized tf.train.Example into a row, or `only` some of its features."""
    return Row(_features(_parsed(Example, record, f"{place} {number}"), only), place, number, is_example=True)


def list_rows(path: str, context: ReadContext) -> Iterator[Row]:
    """Yields a row for each ExampleListWithContext. A dense feature that a document omits is missing."""
    place = f"{path}, record"
    needed = [] if context.takes_all else context.args.dense_ftrs_column_names or []
    with storage.open_read(path) as stream, storage.decompressed(stream, path) as content:
        for number, record in enumerate(records_in(content, path), start=1):
            parsed = _parsed(ExampleListWithContext, record, f"{place} {number}")
            docs = [_features(example) for example in parsed.examples]
            names = dict.fromkeys(itertools.chain(*docs, needed))
            shared = {name: _cell(values) for name, values in _features(parsed.context).items()}
            columns = {name: [_cell(doc.get(name, [])) for doc in docs] for name in names}
            yield Row(columns | shared, place, number)


def records_in(content: IO[bytes], path: str) -> Iterator[bytes]:
    """Yields the serialized records of a decompressed stream. Raises at a truncated or damaged one."""
    for number in itertools.count(1):
        try:
            record = _next_record(content, f"{path}, record {number}")
        except (EOFError, ValueError) as error:
            fault = "truncated" if isinstance(error, EOFError) else "damaged: its checksum is wrong"
            raise DetextError(f"{path}, record {number} is {fault}. Copy or write the file again.") from None
        if record is None:
            return
        yield record


def framed(record: bytes) -> bytes:
    """Returns the record as a TFRecord file stores it: length, checksum, record, checksum."""
    return b"".join([_header(len(record)), record, _FOOTER.pack(_checksum(record))])


@functools.lru_cache(4096)
def _header(length: int) -> bytes:
    return _HEADER.pack(length, _checksum(length.to_bytes(8, "little")))


def _next_record(content: IO[bytes], where: str) -> bytes | None:
    header = content.read(_HEADER.size)
    if not header:
        return None
    if len(header) < _HEADER.size:
        raise EOFError
    if not recognises(header):
        raise ValueError
    length = _HEADER.unpack(header)[0]
    if length > MAX_RECORD_BYTES:
        raise too_large(where)
    record, footer = content.read(length), content.read(_FOOTER.size)
    if len(footer) < _FOOTER.size:
        raise EOFError
    if _FOOTER.unpack(footer)[0] != _checksum(record):
        raise ValueError
    return record


def _checksum(data: bytes) -> int:
    """Returns TFRecord's masked CRC-32C."""
    crc = int(google_crc32c.value(data))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _parsed(message: Any, record: bytes, where: str) -> Any:
    try:
        return message.FromString(record)
    except DecodeError:
        name = "a tf.train.Example" if message is Example else "an ExampleListWithContext"
        raise DetextError(f"{where} is not {name}. Write one of them for each list.") from None


def _features(example: Any, only: Sequence[str] = ()) -> dict[str, list[Any]]:
    """Returns each feature's values. Floats come in full where the Example has a float64 copy of them."""
    stored = example.features.feature
    pairs = [(name, stored[name]) for name in only if name in stored] if only else stored.items()
    features = {name: _values(feature) for name, feature in pairs}
    for copy in [name for name in features if name.endswith(FLOAT64)]:
        name, content = copy.removesuffix(FLOAT64), b"".join(features.pop(copy))
        if len(content) == 8 * len(features.get(name, ())):
            features[name] = np.frombuffer(content, "<f8").tolist()
    return features


def _values(feature: Any) -> list[Any]:
    fields = feature.ListFields()
    return list(fields[0][1].value) if fields else []


def _cell(values: list[Any]) -> Any:
    """Returns a feature's values as one cell. Strings are joined: TF-Ranking stores a text as its words."""
    if values and isinstance(values[0], bytes):
        return b" ".join(values)
    return values if len(values) > 1 else next(iter(values), None)


EXAMPLES = Format(rows, recognises)
EXAMPLE_LISTS = Format(list_rows, recognises_lists)
