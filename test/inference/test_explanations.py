"""Contributions sum to the score, go to the column that earned them, and are Shapley's."""

import csv
import dataclasses
import itertools
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from detext import DetextError, load_model
from detext.cli.main import main
from detext.data.lists import Lists
from detext.data.packed import Packed
from detext.data.table import Table
from detext.inference.explanations import shapley
from detext.inference.explanations.shapley import Explainer
from detext.report.evidence import Evidence
from detext.spec.references import reference_numbers
from test.inference.cases import PER_LIST
from test.priced import documents_of, priced_lists
from test.support import ROOT, read_jsonl, write_jsonl

priced = pytest.mark.xdist_group("priced")


def assert_adds_up(rows):
    assert rows
    for row in rows:
        assert row["base"] + sum(row["contributions"].values()) == pytest.approx(row["score"], abs=1e-5)


@priced
def test_the_column_that_decides_the_label_gets_nearly_all(priced_model):
    rows = list(priced_model.predict(priced_lists(10, seed=3), explain=True))
    assert_adds_up(rows)
    sizes = {name: sum(abs(row["contributions"][name]) for row in rows) for name in rows[0]["contributions"]}
    assert sizes.keys() == {"title", "brand", "price", "rating"}
    assert sizes["price"] > 0.85 * sum(sizes.values())


@priced
def test_explain_ranks_as_rank_does_and_ignores_the_neighbours(priced_model):
    [one] = priced_lists(1, seed=4)
    documents = [doc | {"doc_id": index} for index, doc in enumerate(documents_of(one))]
    rows = priced_model.explain(one["query"], documents)
    plain = [{key: row[key] for key in ("doc_id", "score", "rank")} for row in rows]
    assert plain == priced_model.rank(one["query"], documents)
    [alone] = priced_model.explain(one["query"], [documents[rows[2]["doc_id"]]])
    assert alone["contributions"] == pytest.approx(rows[2]["contributions"], abs=1e-5)
    assert priced_model.explain("nothing", []) == []


@pytest.fixture
def three_numbers(priced_model):
    """The spec of a model that reads one dense column of three features."""
    spec = priced_model._predictor.backend.spec
    scale = type(spec.dense_scale).fit(np.random.default_rng(0).normal(size=(500, 3)))
    roles = {"doc_text_column_names": [], "doc_id_column_names": [], "query_column_name": ""}
    args = spec.args.replace(dense_ftrs_column_names=["x"], nums_dense_ftrs=[3], **roles)
    return dataclasses.replace(spec, args=args, dense_scale=scale)


@priced
@pytest.mark.parametrize(("rounds", "cubic", "tolerance"), [(1, 0, 1e-9), (200, 1, 0.05)])
def test_the_values_are_those_of_shapleys_formula(three_numbers, rounds, cubic, tolerance):
    """Walks in both directions are exact up to products of two features. Beyond that, they converge."""

    def formula(x):
        return 2 * x[..., 0] + x[..., 0] * x[..., 1] + cubic * x.prod(-1)

    own, references, exact = np.array([1.0, -2.0, 0.5]), reference_numbers(three_numbers), np.zeros(3)
    for order in itertools.permutations(range(3)):
        mixed = references.copy()
        for feature in order:
            before, mixed[:, feature] = formula(mixed).mean(), own[feature]
            exact[feature] += (formula(mixed).mean() - before) / 6

    def score(lists):
        return formula(lists.column("x")[:, None])

    none, first = Table(1, {}), np.zeros(1, int)
    one = Lists(none, none, first, Packed.even(first, 1), {"x": own[None]})
    found = Explainer(three_numbers, score, rounds).explain(one, [0], formula(own[None]))
    assert found.base == pytest.approx(formula(references).mean())
    np.testing.assert_allclose(found.contributions[0], exact, atol=tolerance)


@priced
def test_too_many_columns_are_refused(three_numbers, monkeypatch):
    monkeypatch.setattr(shapley, "MOST_PLAYERS", 2)
    with pytest.raises(DetextError, match="3 columns, and at most 2"):
        Explainer(three_numbers, None)


@priced
def test_files_hold_the_fields_and_are_replaced_by_the_next_command(priced_run, tmp_path, capsys):
    data = write_jsonl(tmp_path / "new.jsonl", priced_lists(2, seed=5))
    words = [
        "predict",
        "--model_dir",
        priced_run.out_dir,
        "--input_file",
        data,
        "--explain",
        "--probabilities",
    ]
    for name in ("a.jsonl", "a.parquet", "a.csv", "a.csv"):
        main([*words, "--output_file", str(tmp_path / name)])
    rows = read_jsonl(tmp_path / "a.jsonl")
    assert_adds_up(rows)
    assert pq.read_table(tmp_path / "a.parquet").to_pylist() == rows
    with open(tmp_path / "a.csv", newline="") as file:
        cells = [
            (float(row["probability"]), float(row["contributions.price"])) for row in csv.DictReader(file)
        ]
    assert cells == [(row["probability"], row["contributions"]["price"]) for row in rows]
    with pytest.raises(SystemExit):
        main([*words, "--output_file", str(tmp_path / "a.trec")])
    assert "must end in one of .jsonl, .csv, .parquet" in capsys.readouterr().err


@priced
def test_the_report_explains_the_lists_that_lost_most(priced_run):
    evidence = Evidence.from_bytes(Path(priced_run.out_dir, "evidence.json.gz").read_bytes(), "")
    assert evidence.explanations
    for one in evidence.explanations:
        above, below = (sum(evidence.sizes[: one["list"]]) + one[key] for key in ("above", "below"))
        assert evidence.labels[above] < evidence.labels[below]
        lead = evidence.scores["model"][above] - evidence.scores["model"][below]
        assert sum(row["lead"] for row in one["leads"]) == pytest.approx(lead, abs=1e-4)
    assert Path(priced_run.out_dir, "report.html").read_text().count('class="leads"') == len(
        evidence.explanations
    )


def test_a_model_of_format_1_explains_with_and_without_stored_vectors():
    folder = ROOT / "test/fixtures/format-1"
    lists = read_jsonl(folder / "data.jsonl")[:1]
    rows = list(load_model(folder / "cnn").predict(lists, explain=True))
    assert_adds_up(rows)
    stored = load_model(folder / "cnn", document_vectors_file=folder / "vectors.parquet")
    for row, expected in zip(stored.predict(lists, explain=True), rows, strict=True):
        assert row["contributions"] == pytest.approx(expected["contributions"], abs=1e-5)
        assert sum(row["feature_contributions"].values()) == pytest.approx(
            row["contributions"]["dense_features"]
        )
    with pytest.raises(DetextError, match="no calibration"):
        stored.predict(lists, probabilities=True)


@pytest.mark.slow
@pytest.mark.xdist_group("cases")
def test_every_kind_of_model_explains_all_its_columns(trained):
    rows = list(trained.model.predict(trained.rows, explain=True))
    assert_adds_up(rows)
    assert set(rows[0]["contributions"]) == set(trained.case.columns.split()) - {*PER_LIST}
    for name in rows[0]["contributions"]:
        assert any(row["contributions"][name] for row in rows), name
    if "Clicks" in trained.case.columns:  # A column that is as empty as the references' has no effect.
        documents = [doc for _, docs, _ in trained.lists for doc in docs]
        empty = [
            row["contributions"]["Clicks"]
            for row, doc in zip(rows, documents, strict=True)
            if not doc["Clicks"]
        ]
        assert empty == pytest.approx([0] * len(empty), abs=1e-5)
