import itertools

import numpy as np
import pytest
import tensorflow as tf

from detext.data.lists import DOCUMENT_KEY
from detext.pipeline import stream as streaming
from detext.pipeline.source import Share
from test.ingest.reading import lists, numbers_in, source_of
from test.support import write_tfrecord

COUNT, BATCH = 48, 4
EPOCH = COUNT // BATCH


@pytest.fixture(params=[(1, False), (1, True), (6, True)], ids=["table", "one file", "many files"])
def source(request, tmp_path):
    files, as_stream = request.param
    each = COUNT // files
    for part in range(files):
        write_tfrecord(tmp_path / f"part-{part}", lists(each, start=part * each))
    return source_of(tmp_path / "part-*", tmp_path / "cache", as_stream=as_stream)


def stream(source, batches, seed=1, seen=0, share=None):
    return numbers_in(itertools.islice(source.training_batches(BATCH, seed, seen, share or Share()), batches))


def test_each_epoch_has_every_record_in_a_new_order(source):
    numbers = stream(source, 2 * EPOCH)
    first, second = numbers[:COUNT], numbers[COUNT:]
    assert sorted(first) == sorted(second) == list(range(COUNT))
    assert sorted(first) != first != second


@pytest.mark.parametrize("seed", [0, 7])
def test_only_the_seed_sets_the_order(source, seed):
    expected = stream(source, EPOCH, seed)
    tf.random.set_seed(99)
    try:
        assert stream(source, EPOCH, seed) == expected
    finally:
        tf.random.set_seed(None)
    assert stream(source, EPOCH, seed + 1) != expected


def test_resuming_continues_the_stream(source):
    whole = stream(source, 4 * EPOCH)
    for seen in (5, COUNT, 2 * COUNT + 12):
        assert stream(source, EPOCH, seen=seen) == whole[seen : seen + COUNT]


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("batches", [1, 2])
def test_trainers_share_an_epoch_and_each_resumes(source, monkeypatch, is_large, batches):
    if is_large:
        monkeypatch.setattr(streaming, "_SHUFFLE_BYTES", 100)
    shares = [Share(rank, 3, batches) for rank in range(3)]
    streams = [stream(source, EPOCH // 3, share=share) for share in shares]
    assert sorted(number for numbers in streams for number in numbers) == list(range(COUNT))
    assert stream(source, 2, seen=COUNT // 2, share=shares[1]) == streams[1][2 * BATCH :]


def test_large_input_is_shared_by_file(tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "_SHUFFLE_BYTES", 100)
    for part, count in enumerate([21, 20]):
        write_tfrecord(tmp_path / f"part-{part}", lists(count, start=100 * (part + 1)))
    source = source_of(tmp_path / "part-*", tmp_path / "cache", as_stream=True)
    assert sorted(stream(source, 6, share=Share(0, 2))[:21]) == list(range(100, 121))
    assert set(stream(source, 6, share=Share(1, 2))) == set(range(200, 220))


def test_a_part_of_a_part_has_only_its_own_lists(source):
    part = source.part(np.arange(COUNT) % 2 == 0).part(np.arange(COUNT // 2) >= 4)
    own = list(range(8, COUNT, 2))
    assert part.count == len(own) == len(part.keys.records)
    assert sorted(stream(part, len(own) // BATCH)) == own == numbers_in([part.first(10**6)])
    assert numbers_in([part.pick(np.array([0, 3, 99]))]) == [8, 14]
    sampled = numbers_in(part.sample(5, seed=1))
    assert len(set(sampled)) == 5 and set(sampled) < set(own) and set(sampled) != set(own[:5])


def test_trainers_share_the_batches_of_an_evaluation(source):
    shares = [dict(source.batches(5, Share(rank, 2), limit=3)) for rank in range(2)]
    assert [list(one) for one in shares] == [[0, 2], [1]]
    assert numbers_in([shares[1][1]]) == [5, 6, 7, 8, 9]


@pytest.mark.parametrize("as_stream", [False, True])
def test_a_sample_can_have_the_keys_that_training_does_not_read(tmp_path, as_stream):
    rows = [row | {"uid": number, "doc_id": [f"a{number}", "b"]} for number, row in enumerate(lists(5))]
    source = source_of(write_tfrecord(tmp_path / "a", rows), tmp_path / "cache", as_stream=as_stream)
    keys = {key for chunk in source.sample_with_keys(5, 0) for key in chunk.column(DOCUMENT_KEY).to_pylist()}
    assert keys == {b"b", *(f"a{number}".encode() for number in range(5))}
