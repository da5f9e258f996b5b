"""A verdict is against the baselines that a team has, and says what its lists are."""

import csv
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from detext import DetextError, load_model
from detext.cli.main import main
from detext.train.results.stored_evidence import evidence_of
from test.support import train, write_jsonl

pytestmark = pytest.mark.slow

RATE, MOST_CLICKED, SHOWN = "past click rate", "most clicked for the query", "the order shown"


def searches(count, seed, label="label", favourite=0.0, queries=12):
    """Each of 20 products has an appeal that its price says nothing of. A query may have a favourite."""
    rng, appeal = np.random.default_rng(seed), np.linspace(0.05, 0.6, 20)
    for number in range(count):
        query, docs = number % queries, rng.permutation(20)[:6]
        clicks = rng.random(6) < appeal[docs] + favourite * (docs == query)
        spelling = rng.choice([f"red sofa {query}", f"RED  Sofa {query}!"]).item()
        prices = rng.random((6, 1)).tolist()
        yield {"query": spelling, "doc_id": docs.tolist(), "wide_ftrs": prices, label: (1 * clicks).tolist()}


def numeric(out_dir, **flags):
    return train(out_dir, **{"trees": False, "report": True, "query_column_name": ""} | flags)


def test_past_clicks_are_counted_on_training_and_the_strongest_leads(tmp_path):
    past, later = list(searches(900, 0, favourite=1)), list(searches(200, 1, favourite=1))
    result = numeric(tmp_path, train_file=past, dev_file=later)
    shown, clicks = Counter(), Counter()
    for number, one in enumerate(past):
        for doc, click in zip(one["doc_id"], one["label"], strict=True):
            shown[doc] += 1
            clicks.update({doc: click, (number % 12, doc): click})
    rates = np.array([[clicks[doc] / shown[doc] for doc in one["doc_id"]] for one in later])
    counts = np.array([[clicks[n % 12, doc] for doc in one["doc_id"]] for n, one in enumerate(later)])
    labels = np.array([one["label"] for one in later])
    found, counted = result.comparison["baselines"], labels.any(1)
    for name, scores in ((RATE, rates), (MOST_CLICKED, counts + rates / 2)):
        assert found[name]["baseline"] == pytest.approx(
            ndcg_score(labels[counted], scores[counted]), abs=0.002
        )
    figures = [one["baseline"] for one in found.values()]
    assert figures == sorted(figures, reverse=True)
    assert result.comparison["verdict"].startswith(f"The model is worse than {MOST_CLICKED} and {RATE}.")


def test_a_fold_counts_neither_its_own_clicks_nor_later_ones(tmp_path):
    """Each day has its own products, so only a count of that day would know anything of them."""
    log = [
        one | {"doc_id": [f"{day}-{doc}" for doc in one["doc_id"]], "day": f"2024-05-0{day}"}
        for day in (1, 2, 3)
        for one in searches(60, day, "clicked")
    ]
    result = numeric(tmp_path, train_file=log, dev_file="", num_folds=2, time_column_name="day")
    found = result.comparison["baselines"]
    assert found[RATE]["baseline"] == found[MOST_CLICKED]["baseline"] == found["random"]["baseline"]


def test_judgments_get_no_click_baselines(tmp_path):
    judged = {"train_file": list(searches(50, 0, queries=50)), "dev_file": list(searches(20, 1))}
    assert set(numeric(tmp_path, **judged).comparison["baselines"]) == {"random", "file order"}


def test_corrected_metrics_have_their_own_names_and_choose_the_model(tmp_path, logged, capsys):
    def log(count, seed):
        return [one | {"slot": [6, 5, 4, 3, 2, 1]} for one in searches(count, seed)]

    (tmp_path / "curve").write_text("".join(f"{rank},{1 / rank}\n" for rank in range(1, 7)))
    dev, run = log(80, 1), tmp_path / "run"
    files = {"train_file": log(200, 0), "dev_file": write_jsonl(tmp_path / "dev.jsonl", dev)}
    flags = {"position_column_name": "slot", "propensity_file": tmp_path / "curve", "num_eval_rounds": 4}
    result = numeric(run, **files, **flags, test_file=list(searches(30, 2)), learning_rate=0.3)
    model, labels = load_model(run), np.array([one["label"] for one in dev])
    scores = np.reshape([row["score"] for row in model.predict(dev)], labels.shape)
    ranks, clicks = 1 + (-scores).argsort(1).argsort(1), labels * np.arange(6, 0, -1)
    plain = ndcg_score(labels[labels.any(1)], scores[labels.any(1)])
    assert result.dev["ndcg@10"] == pytest.approx(plain)
    assert result.dev["corrected_ndcg@10"] == pytest.approx(
        np.average(1 / np.log2(1 + ranks), weights=clicks)
    )
    assert result.pmetric == "corrected_ndcg@10" and model.evaluate(dev).metrics == pytest.approx(result.dev)
    curve = dict(evidence_of(str(run)).curves["dev corrected_ndcg@10"])
    assert max(curve, key=curve.get) == result.best_step
    assert any("dev: ndcg@10 " in line and " corrected_ndcg@10 " in line for line in logged)
    # The test lists have no positions, so nothing there is corrected.
    assert set(result.test) == {"ndcg@10", "map", "mrr", "precision@1"}
    assert result.comparison["metric"] == "ndcg@10" and SHOWN not in result.comparison["baselines"]
    assert "corrected_ndcg@10</th>" in (run / "report.html").read_text()
    for metric in ("mrr", "corrected_map"):  # The second replaces the first.
        words = ["--input_file", files["dev_file"], "--output_file", str(tmp_path / "lists.csv")]
        main(["evaluate", "--model_dir", str(run), *words, "--all_metrics", metric])
    assert next(csv.reader((tmp_path / "lists.csv").read_text().splitlines())) == [
        "uid",
        "map",
        "corrected_map",
    ]


def test_a_search_on_clicks_goes_by_the_corrected_metric_and_meets_the_order_shown(tmp_path, capsys):
    log = [
        one | {"slot": np.argsort(-np.array(one["doc_id"])).argsort().tolist()} for one in searches(150, 0)
    ]
    files = ["--train_file", write_jsonl(tmp_path / "log.jsonl", log), "--out_dir", str(tmp_path / "run")]
    flags = "--position_column_name slot --num_train_steps 2 --notrees --num_trials 2"
    main(["tune", *files, *flags.split()])
    header = (tmp_path / "run/tuning/trials.csv").read_text().splitlines()[0].split(",")
    assert "corrected_ndcg@10" in header and "ndcg@10" not in header
    evidence = evidence_of(str(tmp_path / "run"))
    assert evidence.metric == "corrected_ndcg@10" and SHOWN in capsys.readouterr().out
    assert np.array_equal(np.sort(np.reshape(evidence.scores[SHOWN], (-1, 6)))[0], np.arange(-5, 1))


def test_a_corrected_metric_needs_positions(tmp_path):
    with pytest.raises(DetextError, match="corrected_mrr needs --position_column_name"):
        train(tmp_path, pmetric="corrected_mrr")


PAIRS = [
    {"query": f"word{n} please", "text": f"about word{n} and word{n + 1}", "label": 1} for n in range(60)
]
TRIPLES = [{"query": one["query"], "positive": one["text"], "negative": "something else"} for one in PAIRS]


@pytest.mark.parametrize(
    ("rows", "is_converted", "flags"),
    [
        (PAIRS, False, {}),
        (PAIRS, True, {}),
        (PAIRS, False, {"in_batch_negatives": True, "num_folds": 2}),
        (TRIPLES, False, {}),
    ],
)
def test_mined_negatives_are_declared_and_give_no_probabilities(tmp_path, rows, is_converted, flags):
    data = write_jsonl(tmp_path / "pairs.jsonl", rows)
    if is_converted:
        main(["convert", "--input_file", data, "--output_dir", (data := str(tmp_path / "records"))])
    result = train(tmp_path / "run", train_file=data, dev_file="", trees=False, report=True, **flags)
    page = Path(result.out_dir, "report.html").read_text()
    assert "mined negatives" in result.comparison["verdict"] and "were mined or sampled" in page
    assert "calibration error" not in page and "&lt;mined" not in page
    assert result.comparison["baselines"]["random"]["baseline"] < 0.85  # The label 1 is relevant.
    with pytest.raises(DetextError, match="no mined negatives"):
        load_model(result.out_dir).rank("word1", ["about word1"], probabilities=True)


def test_positives_without_any_negative_are_not_measured_as_perfect(tmp_path):
    pairs = write_jsonl(tmp_path / "pairs.jsonl", [one | {"docId_shop": "a"} for one in PAIRS])
    with pytest.raises(DetextError, match="so any order is perfect"):
        train(tmp_path / "run", train_file=pairs, dev_file="", in_batch_negatives=True)


def test_the_page_says_why_a_column_was_left_out(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        {
            "qid": row // 5,
            "quality": rng.random(),
            "click": click,
            "<b>booked": click * int(rng.random() < 0.6),
        }
        for row, click in enumerate(rng.binomial(1, 0.3, 1500).tolist())
    ]
    page = Path(numeric(tmp_path, train_file=rows, dev_file="").out_dir, "report.html").read_text()
    assert "&lt;b&gt;booked</bdi></code>: an outcome" in page.partition("Columns left out")[2]
