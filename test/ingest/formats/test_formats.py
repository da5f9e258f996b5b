import bz2
import gzip
import json
import lzma
import struct
from pathlib import Path

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from detext.ingest.formats import tfrecord
from test.ingest.reading import input_of, lists, refusal, source_of
from test.support import write_jsonl, write_tfrecord


def rows_of(path):
    return [row.values for row in input_of(path).rows()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round_trip")


FLOATS = st.floats(width=32, allow_nan=False, allow_infinity=False)
COLUMNS = st.lists(st.text()) | st.lists(FLOATS) | st.lists(st.integers(-(2**63), 2**63 - 1))
ROWS = st.lists(st.dictionaries(st.text("abcé_", min_size=1), COLUMNS, max_size=4), min_size=1, max_size=4)


@given(ROWS, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n", "\n \n"]))
def test_json_lines_round_trip(folder, rows, encoding, line_end):
    text = line_end.join(json.dumps(row, ensure_ascii=False) for row in rows)
    (folder / "a").write_bytes(text.encode(encoding))
    assert rows_of(folder / "a") == rows


@given(ROWS, st.sampled_from(["", "GZIP"]))
def test_tfrecord_round_trip(folder, rows, compression):
    expected = [
        {name: [v.encode() if isinstance(v, str) else v for v in values] for name, values in row.items()}
        for row in rows
    ]
    assert rows_of(write_tfrecord(folder / "a", rows, compression)) == expected


@settings(max_examples=20)
@given(
    st.lists(st.lists(st.tuples(st.text(), FLOATS, st.integers(0, 4)), min_size=1), min_size=1, max_size=3)
)
def test_conversion_keeps_every_value(folder, documents):
    names = ("text", "dense_features", "label")
    rows = [dict(zip(names, zip(*docs, strict=True), strict=True)) for docs in documents]
    source = source_of(write_jsonl(folder / "a", rows), folder, as_stream=True)
    shards = [shard.path for shard in source.shards]
    stored = [
        tf.train.Example.FromString(r.numpy()).features.feature for r in tf.data.TFRecordDataset(shards)
    ]
    for row, features in zip(rows, stored, strict=True):
        assert tuple(text.decode() for text in features["text"].bytes_list.value) == row["text"]
        assert tuple(features["dense_features"].float_list.value) == row["dense_features"]
        assert tuple(features["label"].float_list.value) == row["label"]


def test_framing_equals_tensorflows(tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "a")) as writer:
        writer.write(b"some bytes")
    assert (tmp_path / "a").read_bytes() == tfrecord.framed(b"some bytes")


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 0xFF]) + content[place + 1 :]


@pytest.mark.parametrize(
    ("harm", "problem"),
    [
        (lambda content, second: content[: second + 5], "record 2 is truncated"),
        (lambda content, second: content[: second + 30], "record 2 is truncated"),
        (lambda content, second: content[:-1], "record 3 is truncated"),
        (lambda content, second: flipped(content, second), "record 2 is damaged"),
        (lambda content, second: flipped(content, second + 30), "record 2 is damaged"),
        (lambda content, second: flipped(content, 0), "record 1 is damaged"),
        (
            lambda content, second: content + tfrecord.framed(b"\xff\xff"),
            "record 4 is not a tf.train.Example",
        ),
    ],
)
def test_a_damaged_record_is_named(tmp_path, harm, problem):
    path = Path(write_tfrecord(tmp_path / "a", lists(3)))
    content = path.read_bytes()
    path.write_bytes(harm(content, 16 + struct.unpack_from("<Q", content)[0]))
    message = refusal(rows_of, path)
    assert message.startswith(str(path))
    assert problem in message


@pytest.mark.parametrize("write", [write_jsonl, write_tfrecord])
@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_a_damaged_archive_is_named(tmp_path, write, compress):
    path = Path(write(tmp_path / "a", lists(300)))
    content = compress(path.read_bytes())
    for harmed in (content[:-40], flipped(content, len(content) // 2)):
        path.write_bytes(harmed)
        assert refusal(rows_of, path).startswith(str(path))


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b'{"a": 1}\n{"a": [1,', ", line 2 is not JSON"),
        (b'// Products\n{"a": 1}\n', ", line 1 is not JSON"),
        (b'{"a": 1}\n\n[1]\n', ", line 3 is not a JSON object"),
        (b'{"a": 1, "a": 2}\n', ", line 1 cannot be read: the key 'a' appears twice"),
        (b'{\n  "a": 1\n}\n', ", line 1 is not JSON"),
        (b'[{"a": 1}, {"a": }]', ", record 2 is not JSON"),
        (b'[{"a": 1}, {"a": 2}', ", record 3 is not JSON"),
        (b'[{"a": 1}] []', ", record 2 is not JSON: there is text after the array"),
        (b'[{"a": 1}, 2]', ", record 2 is not a JSON object"),
        (b'{"a": ' + b"[" * 200_000, ", line 1 cannot be read: it is nested too deeply"),
        (b'[{"a": ' + b"[" * 200_000, ", record 1 is not JSON: it is nested too deeply"),
        (b"PAR1\x15\x04\x15\x10", " is cut short or damaged"),
        (b"PK\x03\x04\x15\x04", " is a damaged spreadsheet"),
        (b"Obj\x01\x04", " is Avro"),
        (b"\x01\x02\x03\x04\x05\x06", " is not in a known format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(tmp_path, content, problem):
    (tmp_path / "a").write_bytes(content)
    assert refusal(rows_of, tmp_path / "a").startswith(f"{tmp_path / 'a'}{problem}")
