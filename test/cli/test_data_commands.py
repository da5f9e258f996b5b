import csv
import json
import shlex

import pytest
import pytrec_eval
import tensorflow as tf

from detext import DetextArg, load_model
from detext.cli.main import main
from test.ingest.formats.tables import FLAGS, LISTS, delimited, plain
from test.ingest.reading import records_of, source_of
from test.support import SAMPLES, public_data, read_jsonl, train, write_jsonl


def run(capsys, *words):
    main(list(map(str, words)))
    return capsys.readouterr()


def suggested(output):
    """The arguments of the command that was printed last."""
    return DetextArg.__from_argv__(shlex.split(output.splitlines()[-1])[1:], error_on_unknown=True)


def test_convert_keeps_lists_keys_and_roles(tmp_path, capsys):
    (tmp_path / "a.csv").write_text(delimited())
    flags = [f"--{name}={value}" for name, value in FLAGS.items()]
    args = suggested(
        run(
            capsys, "convert", tmp_path / "a.csv", "--output_dir", tmp_path / "o ut", "--shard_mb=0", *flags
        ).out
    )
    assert args.dense_ftrs_column_names == ["price"]
    assert plain(records_of(args.train_file, **FLAGS)) == LISTS
    shards = source_of(args.train_file, tmp_path, as_stream=True, **FLAGS).shards  # Read in place.
    assert [shard.path for shard in shards] == [f"{args.train_file}/part-0000{n}.tfrecord" for n in range(3)]
    assert len(list(tf.data.TFRecordDataset([shard.path for shard in shards]))) == 3
    with pytest.raises(SystemExit):
        run(capsys, "convert", tmp_path / "a.csv", "--output_dir", args.train_file)
    assert "is not empty" in capsys.readouterr().err


def test_a_split_keeps_a_query_on_one_side(tmp_path, capsys):
    output = run(capsys, "convert", SAMPLES / "train.jsonl", "--output_dir", tmp_path, "--split", 6, 2, 2).out
    args = suggested(output)
    queries = [
        [one.columns["query"][0] for one in records_of(path)]
        for path in (args.train_file, args.dev_file, args.test_file)
    ]
    assert sum(map(len, queries)) == 800 and 400 < len(queries[0]) < 560
    assert sum(len(set(part)) for part in queries) == len(set().union(*queries)) < 800


def test_converted_classes_keep_their_names(tmp_path, capsys):
    (tmp_path / "a").write_text("text,label\nx,loan\ny,card\n")
    args = suggested(run(capsys, "convert", tmp_path / "a", "--output_dir", tmp_path / "out").out)
    assert [one.columns["label"][0] for one in records_of(args.train_file, label_map=[])] == [1, 0]


def test_inspect_counts_and_warns_of_leaks(tmp_path, capsys):
    rows = [
        {"query": f"q{n}", "text": ["a b c d e f", ""], "wide_ftrs": [1, None], "label": [int(n > 9), 0]}
        for n in range(40)
    ]
    files = write_jsonl(tmp_path / "a b", rows), write_jsonl(tmp_path / "test", rows[:3])
    shown = run(capsys, "inspect", files[0], "--test_file", files[1], "--max_len", 8)
    lines = [" ".join(line.split()) for line in shown.out.splitlines()]
    for line in (
        "lists 40",
        "documents 80",
        "list length 2 to 2; median 2",
        "lists with no positive 10 (25.0%)",
        "labels 0: 50, 1: 30",
        "missing in wide_ftrs 40 (50.0%)",
        "max_len cuts in text 50.0% of texts and 33.3% of tokens",
    ):
        assert line in lines
    assert "labels follow file order" in shown.err and "3 of the 3 queries" in shown.err
    assert (suggested(shown.out).train_file, suggested(shown.out).max_len) == (files[0], 8)
    assert "warning" not in run(capsys, "inspect", SAMPLES / "dev.jsonl").err


def test_trec_evals_conventions_give_its_figures_for_every_query(tmp_path, capsys):
    folder = public_data("formats", "trec_eval")
    theirs = {"map": "map", "mrr": "recip_rank", "traditional_ndcg": "ndcg"}
    for ours, name in {
        "precision": "P",
        "recall": "recall",
        "traditional_ndcg": "ndcg_cut",
        "map": "map_cut",
    }.items():
        theirs |= {f"{ours}@{k}": f"{name}_{k}" for k in (5, 10, 15, 20, 30, 100, 200, 500, 1000)}
    files = [
        "--input_file",
        folder / "qrels.test",
        "--run_file",
        folder / "results.test",
        "--output_file",
        tmp_path / "a.jsonl",
    ]
    means = json.loads(run(capsys, "evaluate", *files, "--trec_eval", "--json", "--all_metrics", *theirs).out)
    expected = {
        (name, uid): value
        for name, uid, value in map(str.split, (folder / "out.test.aq").read_text().splitlines())
    }
    rows = [*read_jsonl(tmp_path / "a.jsonl"), means | {"uid": "all"}]
    assert len(rows) == 4
    for row in rows:
        assert {name: f"{row[name]:.4f}" for name in theirs} == {
            ours: expected[name, row["uid"]] for ours, name in theirs.items()
        }


def test_trec_evals_conventions_on_ties_and_queries_with_nothing_relevant(tmp_path, capsys):
    qrels, scores = (
        {"1": {"a": 1, "z": 2}, "2": {"a": 0}},
        {"1": {"a": 1.0, "b": 1.0, "B": 1.0}, "2": {"a": 1.0}},
    )
    (tmp_path / "qrels").write_text("".join(f"{q} 0 {d} {y}\n" for q in qrels for d, y in qrels[q].items()))
    (tmp_path / "run").write_text(
        "".join(f"{q} Q0 {d} 1 {s} x\n" for q in scores for d, s in scores[q].items())
    )
    flags = ["--trec_eval", "--json", "--all_metrics", "map", "traditional_ndcg", "precision@5"]
    found = json.loads(
        run(
            capsys, "evaluate", "--input_file", tmp_path / "qrels", "--run_file", tmp_path / "run", *flags
        ).out
    )
    oracle = pytrec_eval.RelevanceEvaluator(qrels, {"map", "ndcg", "P"}).evaluate(scores).values()
    assert list(found.values()) == pytest.approx(
        [sum(one[name] for one in oracle) / 2 for name in ("map", "ndcg", "P_5")]
    )


@pytest.mark.slow
def test_a_table_trains_as_its_lists_do_and_predictions_join_back(tmp_path, capsys):
    import pandas as pd

    lists = pd.DataFrame(read_jsonl(SAMPLES / "dev.jsonl"))
    table = lists.explode(
        ["doc_id", "doc_title", "docId_brand", "dense_features", "label"], ignore_index=True
    )
    flags = {"emb_sim_func": "inner", "max_list_size": 4}
    result = train(tmp_path / "table", train_file=table, dev_file=table, **flags)
    assert result.dev == train(tmp_path / "lists", dev_file=SAMPLES / "dev.jsonl", **flags).dev
    assert (
        json.loads((tmp_path / "table/hparams").read_text())["train_file"] == "<the DataFrame in train_file>"
    )

    expected = {
        (row["uid"], row["doc_id"]): row["score"] for row in load_model(result.out_dir).predict(table)
    }
    shuffled = table.sample(frac=1, random_state=0)
    shuffled.drop(columns=["doc_id", "label"]).to_csv(tmp_path / "in.csv")
    run(
        capsys,
        "predict",
        "--model_dir",
        result.out_dir,
        "--input_file",
        tmp_path / "in.csv",
        "--output_file",
        tmp_path / "out.csv",
    )
    scores = {int(row["row"]): float(row["score"]) for row in csv.DictReader((tmp_path / "out.csv").open())}
    assert [scores[n] for n in range(len(table))] == pytest.approx(
        [expected[key] for key in zip(shuffled.uid, shuffled.doc_id, strict=True)], abs=1e-5
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("banking77/original/test.csv", "formats/beir_dbpedia", "formats/lightgbm/rank.test"),
        *("formats/tfranking/train_numerical_elwc.tfrecord", "formats/tfranking/tfrbert_elwc_train.tfrecord"),
    ],
)
def test_published_files_train_with_no_column_flag(tmp_path, name):
    result = train(tmp_path, train_file=public_data(name), dev_file=None, emb_sim_func="inner")
    assert 0 <= result.dev[result.pmetric] <= 1 and result.steps == 4
