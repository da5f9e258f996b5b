import pytest

from detext.args.composites import DataArgs
from detext.ingest.inputs import sampling
from detext.pipeline import tf_data
from detext.pipeline.holdout import hold_out
from test.ingest.reading import batch_of, lists, numbers_in, refusal, source_of
from test.support import write_jsonl, write_tfrecord


def split(source, folder, seed=1):
    parts = hold_out(source, source.census.schema, DataArgs(), seed, str(folder))
    numbers = [numbers_in(tf_data.in_order(part).batch(1000)) for part in parts]
    if source.is_exact:
        assert [part.count for part in parts] == [len(found) for found in numbers]
    return numbers


def with_queries(folder, count, queries, write=write_jsonl):
    rows = [row | {"query": f"query {number % queries}"} for number, row in enumerate(lists(count))]
    return source_of(write(folder / "a", rows), folder)


@pytest.mark.parametrize("is_large", [False, True])
def test_a_tenth_of_the_queries_is_held_out_whole(tmp_path, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(sampling, "FULL_SCAN_BYTES", 1000)
    train, dev = split(with_queries(tmp_path, 150, 50, write_tfrecord), tmp_path)
    assert sorted(train + dev) == list(range(150))
    assert len(dev) == 15
    assert not {number % 50 for number in train} & {number % 50 for number in dev}


def test_the_seed_sets_the_split(tmp_path):
    source = with_queries(tmp_path, 100, 100)
    assert split(source, tmp_path, 0) == split(source, tmp_path, 0) != split(source, tmp_path, 1)


def test_training_never_sees_a_held_list(tmp_path):
    source = with_queries(tmp_path, 100, 100)
    train, dev = hold_out(source, source.census.schema, DataArgs(), 1, str(tmp_path))
    seen = numbers_in(tf_data.training_batches(train, 1, 0, 90, tf_data.Share()).take(2))
    assert set(range(100)) - set(seen) == set(numbers_in(tf_data.in_order(dev).batch(100)))


def test_a_handful_of_queries_is_split_by_record(tmp_path):
    train, dev = split(with_queries(tmp_path, 40, 2), tmp_path)
    assert (len(train), len(dev)) == (36, 4)


def test_one_list_is_too_few(tmp_path):
    assert "Give --dev_file" in refusal(split, with_queries(tmp_path, 1, 1), tmp_path)


def test_named_classes_can_be_held_out(tmp_path):
    rows = [{"text": f"text {number}", "label": ["card", "loan"][number % 2]} for number in range(60)]
    source = source_of(write_jsonl(tmp_path / "a", rows), tmp_path)
    inputs, targets = batch_of(hold_out(source, source.census.schema, DataArgs(), 1234, str(tmp_path))[1])
    assert targets.labels.numpy().tolist() == [
        int(text.split()[1]) % 2 for text in inputs.strings["text"].numpy()
    ]


def test_a_query_that_the_model_does_not_read_still_keeps_its_searches_together(tmp_path):
    rows = [
        {"uid": n // 2, "query": n // 20, "wide_ftrs": n // 20 + n % 2 / 2, "label": n % 2}
        for n in range(400)
    ]
    source = source_of(rows, tmp_path)
    dev = hold_out(source, source.census.schema, DataArgs(), 1234, str(tmp_path))[1]
    assert dev.count == 20 and len(set(batch_of(dev)[0].wide.dense.numpy().astype(int).ravel())) == 2
