import pytest
import tensorflow as tf

from detext.pipeline import stream
from detext.pipeline.stream import Share
from test.ingest.reading import lists, numbers_in, source_of
from test.support import write_tfrecord

COUNT, BATCH = 48, 4
EPOCH = COUNT // BATCH


@pytest.fixture(params=[1, 6], ids=["one file", "many files"])
def source(request, tmp_path):
    each = COUNT // request.param
    for part in range(request.param):
        write_tfrecord(tmp_path / f"part-{part}", lists(each, start=part * each))
    return source_of(tmp_path / "part-*", tmp_path / "cache")


def stream(source, batches, seed=1, seen=0, share=None):
    return numbers_in(tf_data.training_batches(source, seed, seen, BATCH, share or Share()).take(batches))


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
        monkeypatch.setattr(tf_data, "_SHUFFLE_BYTES", 100)
    shares = [Share(rank, 3, batches) for rank in range(3)]
    streams = [stream(source, EPOCH // 3, share=share) for share in shares]
    assert sorted(number for numbers in streams for number in numbers) == list(range(COUNT))
    assert stream(source, 2, seen=COUNT // 2, share=shares[1]) == streams[1][2 * BATCH :]


def test_large_input_is_shared_by_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tf_data, "_SHUFFLE_BYTES", 100)
    for part, count in enumerate([21, 20]):
        write_tfrecord(tmp_path / f"part-{part}", lists(count, start=100 * (part + 1)))
    source = source_of(tmp_path / "part-*", tmp_path / "cache")
    assert sorted(stream(source, 6, share=Share(0, 2))[:21]) == list(range(100, 121))
    assert set(stream(source, 6, share=Share(1, 2))) == set(range(200, 220))
