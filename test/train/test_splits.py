"""What is held out, dealt into folds or split off: whole queries, or the latest lists."""

import datetime
import json
import random
import shutil
import subprocess
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

from detext import DetextArg, DetextError, load_model, run_detext
from detext.cli.main import main
from detext.features.history import document_keys
from detext.features.queries import query_keys
from detext.features.words import splitter_of
from detext.ingest.inputs import sampling
from detext.report.evidence import Evidence
from detext.spec.characters import packaged_characters
from detext.spec.learned import Learned
from detext.spec.model_spec import Analyzer
from detext.train.folds.splitting import fold_setup, folds_of
from detext.train.preparation.job import first_job
from test.ingest.reading import records_in, records_of
from test.support import ROOT, TINY, write_jsonl, write_tfrecord

SPELLINGS = ["red sofa{}", "Red Sofa{}", "RED  SOFA{} ", "sofa{}, réd", "\uff52ed-sofa{}?"]
START = datetime.datetime(2024, 3, 1, tzinfo=datetime.UTC)


def asked(queries, spellings=SPELLINGS):
    """Each query in each spelling, with an arbitrary favourite. A uid's hundreds are its query's number."""
    return [
        {
            "uid": 100 * query + number,
            "query": spelling.format(query),
            "doc_title": [f"thing{query}x{doc}" for doc in range(4)],
            "label": [float(doc == random.Random(query).randrange(4)) for doc in range(4)],
        }
        for query in queries
        for number, spelling in enumerate(spellings)
    ]


def news(days, each=20, spelled=datetime.datetime.isoformat):
    """Stories that live for a day, on which one is everyone's favourite. A uid's thousands are its day."""
    lists = [
        {
            "uid": 1000 * day + number,
            "query": f"news {number}",
            "timestamp": spelled(START + datetime.timedelta(day + number / each)),
            "doc_title": [f"story{day}x{doc}" for doc in range(4)],
            "label": [float(doc == random.Random(day).randrange(4)) for doc in range(4)],
        }
        for day in days
        for number in range(each)
    ]
    return random.Random(0).sample(lists, len(lists))


def rows_of(lists):
    return [
        one | {"doc_title": title, "label": label}
        for one in lists
        for title, label in zip(one["doc_title"], one["label"], strict=True)
    ]


def job_of(folder, data, **flags):
    data = write_jsonl(folder / "train.jsonl", data) if isinstance(data, list) else data
    return first_job(DetextArg(train_file=data, out_dir=folder / "run", **TINY | flags), str(folder))


def uids(source, unit=1):
    records = records_in(source)
    assert len(records) == source.count
    return {int(one.uid) // unit for one in records}


def train(folder, lists, **flags):
    folder.mkdir(exist_ok=True)
    flags = {"num_train_steps": 1, "trees": False, "report": False, "out_dir": folder / "run"} | flags
    return run_detext(DetextArg(train_file=write_jsonl(folder / "train.jsonl", lists), **TINY | flags))


def test_the_history_and_the_splits_agree_on_the_same_query():
    texts = [one.format(1) for one in SPELLINGS] + ["red sofa2", "red", "红沙发", "红 沙发", "किताब", "कताब"]
    words = splitter_of(Analyzer(), packaged_characters())([text.encode() for text in texts])
    hashes = document_keys(words, np.arange(len(texts)))
    keys = np.array(query_keys([text.encode() for text in texts]))
    np.testing.assert_array_equal(keys[:, None] == keys, hashes[:, None] == hashes)
    assert len(set(keys)) == 6 and len(set(query_keys(["😀".encode(), "😡".encode()]))) == 2


@pytest.mark.parametrize("is_large", [False, True])
def test_a_query_is_held_out_in_all_its_spellings(tmp_path, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(sampling, "FULL_SCAN_BYTES", 1000)
    data = job_of(tmp_path, write_tfrecord(tmp_path / "a", asked(range(100)))).data
    dev = uids(data.dev, 100)
    assert 4 < len(dev) < 17 and data.dev.count == len(SPELLINGS) * len(dev)
    assert uids(data.train, 100) == set(range(100)) - dev


def test_a_query_keeps_its_side_whatever_the_data_the_seed_and_the_release(tmp_path):
    few = uids(job_of(tmp_path, asked(range(60), SPELLINGS[:1])).data.dev, 100)
    more = uids(job_of(tmp_path, asked(range(300), SPELLINGS[1:2]), random_seed=7).data.dev, 100)
    assert few == {query for query in more if query < 60} == {28, 36, 40, 51}


def test_a_classifiers_text_is_held_out_in_all_its_spellings(tmp_path):
    examples = [
        {"uid": one["uid"], "text": one["query"], "label": "ab"[one["uid"] // 100 % 2]}
        for one in asked(range(60))
    ]
    job = job_of(tmp_path, examples)
    assert uids(job.data.dev, 100).isdisjoint(uids(job.data.train, 100))
    held = records_in(job.data.dev)
    assert all(one.columns["label"][0] == int(one.uid) // 100 % 2 for one in held)


def test_a_query_that_the_model_does_not_read_still_keeps_its_searches_together(tmp_path):
    lists = [
        {"uid": one["uid"], "query": one["query"], "wide_ftrs": [1, 2, 3, 4], "label": one["label"]}
        for one in asked(range(60))
    ]
    data = job_of(tmp_path, lists).data
    assert uids(data.dev, 100).isdisjoint(uids(data.train, 100))


@pytest.mark.parametrize(("times", "is_shared"), [(1, False), (20, True)])
def test_a_handful_of_queries_is_on_both_sides_only_if_they_keep_coming(tmp_path, times, is_shared):
    data = job_of(tmp_path, asked(range(3), SPELLINGS * times)).data
    assert bool(uids(data.dev, 100) & uids(data.train, 100)) == is_shared


def test_one_list_is_too_few(tmp_path):
    with pytest.raises(DetextError, match="Give --dev_file"):
        job_of(tmp_path, asked([0], SPELLINGS[:1]))


def converted(folder, lists, unit):
    main(
        [
            "convert",
            write_jsonl(folder / "a", lists),
            "--output_dir",
            str(folder / "b"),
            "--split",
            "6",
            "2",
            "2",
        ]
    )
    return [{one.uid // unit for one in records_of(folder / "b" / part)} for part in ("train", "dev", "test")]


def test_convert_splits_whole_queries_as_every_release_will(tmp_path):
    assert converted(tmp_path, asked(range(12)), 100) == [{1, 5, 6, 8, 10}, {2, 3, 4}, {0, 9, 11, 7}]


def test_convert_splits_in_time(tmp_path):
    assert converted(tmp_path, news(range(10)), 1000) == [set(range(6)), {6, 7}, {8, 9}]
    assert uids(job_of(tmp_path, str(tmp_path / "b/train")).data.dev, 1000) == {5}


@pytest.mark.parametrize(
    ("form", "spelled"),
    [
        ("jsonl", datetime.datetime.isoformat),
        ("jsonl", lambda time: (time - START).days),
        ("csv", lambda time: time.strftime("%Y/%m/%d")),
        ("csv", lambda time: int(time.timestamp() * 1000)),
        ("parquet", lambda time: time),
        ("tfrecord", lambda time: int(time.timestamp())),
    ],
)
def test_the_latest_whole_day_is_held_out(tmp_path, logged, form, spelled):
    lists, path = news(range(13), spelled=spelled), str(tmp_path / f"a.{form}")
    if form in ("jsonl", "tfrecord"):
        (write_jsonl if form == "jsonl" else write_tfrecord)(path, lists)
    else:
        write = pyarrow.csv.write_csv if form == "csv" else pyarrow.parquet.write_table
        write(pa.Table.from_pylist(rows_of(lists)), path)
    data = job_of(tmp_path, path).data
    assert (uids(data.train, 1000), uids(data.dev, 1000)) == (set(range(12)), {12})
    assert any("20 training lists, the latest by 'timestamp', are held out" in line for line in logged)


def test_a_single_day_is_cut_within_and_a_list_without_a_time_is_trained_on(tmp_path):
    lists = [one | {"timestamp": None} if one["uid"] == 99 else one for one in news([0], 100)]
    assert uids(job_of(tmp_path, lists).data.dev) == set(range(89, 99))


def test_without_a_uid_each_time_of_a_query_is_a_list(tmp_path):
    rows = [{name: value for name, value in row.items() if name != "uid"} for row in rows_of(news(range(10)))]
    data = job_of(
        tmp_path, [row | {"click": row.pop("label")} for row in rows], label_column_name="click"
    ).data
    assert (data.train.count, data.dev.count) == (180, 20)


def test_what_is_no_time_is_named(tmp_path):
    lists = [*news(range(3)), news([3])[0] | {"timestamp": "yesterday"}]
    with pytest.raises(DetextError, match=r"line 61, column 'timestamp': 'yesterday' is not a time"):
        job_of(tmp_path, lists, time_column_name="timestamp")


def test_a_fold_learns_only_from_earlier_days(tmp_path):
    job = job_of(tmp_path, news(range(8)), num_folds=3, dev_file=write_jsonl(tmp_path / "dev", news([9])))
    parts = [fold_setup(job.setup, folds_of(job), fold, str(tmp_path)).data for fold in range(3)]
    assert [[uids(one, 1000) for one in (data.train, data.dev, data.test)] for data in parts] == [
        [set(range(first - 1)), {first - 1}, {first, first + 1}] for first in (2, 4, 6)
    ]


@pytest.mark.slow
def test_init_from_is_measured_only_on_queries_that_are_new_to_it(tmp_path):
    seen = asked(range(100), SPELLINGS[:1])
    first = train(tmp_path / "a", seen, dev_file=write_jsonl(tmp_path / "dev", seen)).out_dir
    second = train(tmp_path / "b", asked(range(100, 200), SPELLINGS[:1]), init_from=first)
    held = uids(job_of(tmp_path, asked(range(100, 300), SPELLINGS[:1])).data.dev, 100)
    grown = asked(range(300), SPELLINGS[1:2])
    assert uids(job_of(tmp_path, grown, init_from=second.out_dir, random_seed=5).data.dev, 100) == held
    folds = folds_of(job_of(tmp_path, grown, init_from=first, num_folds=2))
    assert np.flatnonzero(folds.of_records >= 0).tolist() == list(range(100, 300))
    with pytest.raises(DetextError, match=r"has trained on every query .* Give a --dev_file"):
        job_of(tmp_path, seen, init_from=first)


@pytest.mark.slow
def test_init_from_is_measured_only_on_later_lists_and_resumes_on_the_same(tmp_path, logged):
    first = train(tmp_path / "a", news(range(19)), dev_file=write_jsonl(tmp_path / "dev", news([30]))).out_dir
    assert uids(job_of(tmp_path, news(range(20)), init_from=first).data.dev, 1000) == {19}
    folds = folds_of(job_of(tmp_path, news(range(22)), init_from=first, num_folds=2))
    assert set(folds.keys.times[folds.of_records >= 0] // 86400 - START.timestamp() // 86400) == {20, 21}
    for steps in (1, 2):
        train(tmp_path / "b", news(range(20)), init_from=first, resume_training=True, num_train_steps=steps)
    assert "Resuming from step 1." in logged and not any("is not the data" in line for line in logged)


@pytest.mark.slow
def test_init_from_follows_a_time_that_the_earlier_model_lacked(tmp_path):
    first = train(tmp_path / "a", news(range(5)), time_column_name="", all_columns=False).out_dir
    assert uids(job_of(tmp_path, news(range(5, 15)), init_from=first).data.dev, 1000) == {14}


def test_a_model_with_more_queries_than_it_records_may_have_learned_any_beyond_them():
    learned = Learned().plus(np.arange(0, 400_000, 2, np.uint32), np.array([np.nan]))
    assert learned.has(np.array([2, 3, 300_000, 300_001])).tolist() == [True, False, True, True]


@pytest.mark.slow
def test_a_run_of_format_5_keeps_the_dev_set_that_it_had(tmp_path, monkeypatch, logged):
    monkeypatch.chdir(tmp_path)
    folder = ROOT / "test/fixtures/format-5-held-out"
    subprocess.run(["tar", "-xf", folder / "run.tar.xz"], check=True)
    stored = json.loads((tmp_path / "run/metrics.json").read_text())
    shutil.copytree("run", "earlier")
    resumed = run_detext(
        DetextArg.__from_argv__([*(folder / "flags").read_text().split(), "--resume_training"])
    )
    assert resumed.dev == pytest.approx(stored["dev"]) and not any(
        "is not the data" in line for line in logged
    )
    first_job(DetextArg(train_file="lists.jsonl", out_dir="new", init_from="earlier"), str(tmp_path))
    assert any("has no record of its training lists" in line for line in logged)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lists", "unseen"),
    [(asked(range(300)), asked(range(300, 600))), (news(range(200), 6), news(range(200, 400), 6))],
    ids=["spellings", "stories"],
)
def test_dev_scores_as_new_data_does_where_favourites_are_arbitrary(tmp_path, lists, unseen):
    result = run_detext(DetextArg(train_file=write_jsonl(tmp_path / "a", lists), out_dir=tmp_path / "run"))
    truth = load_model(result.out_dir).evaluate(unseen).metrics["ndcg@10"]
    assert result.dev["ndcg@10"] == pytest.approx(truth, abs=0.15) and truth < 0.7
    evidence = Evidence.from_bytes((tmp_path / "run/evidence.json.gz").read_bytes(), "")
    assert set(Counter(evidence.queries).values()) == (set() if "timestamp" in lists[0] else {len(SPELLINGS)})
