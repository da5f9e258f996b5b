import numpy as np
import pytest

from detext import DetextError, load_model
from detext.ingest.propensities import read_propensities
from detext.report.comparison import compare
from detext.spec.blend import Blend
from detext.train.preparation.positions import positions_in
from detext.train.results.stored_evidence import evidence_of
from detext.train.run_directory.directory import RunDirectory
from test.ingest.reading import refusal, source_of
from test.support import train
from test.train.test_blending import scores_of


def impressions(searches, noise=1.0, seed=0):
    """The old ranker goes by glitter, and people by quality, but they see rank r only 1 / r of the time."""
    rng = np.random.default_rng(seed)
    catalogue = np.random.default_rng(0).normal(size=(30, 5, 2))
    for search in range(searches):
        docs = catalogue[search % 30]
        for rank, doc in enumerate(docs[np.argsort(-docs[:, 1] - noise * rng.normal(size=5))], start=1):
            click = rng.random() < min(0.35 * np.exp(0.4 * doc[0]), 1) / rank
            yield {
                "uid": search,
                "query": search % 30,
                "wide_ftrs": doc.tolist(),
                "rank": rank,
                "chance": 1 / rank,
                "label": click,
            }


def glitter(result):
    """What the model gives for glitter, as a share of what it gives for quality."""
    scores = [
        row["score"] for row in load_model(result.out_dir).predict([{"wide_ftrs": [[1, 0], [0, 1], [0, 0]]}])
    ]
    return (scores[1] - scores[2]) / (scores[0] - scores[2])


@pytest.fixture(scope="module")
def flags():
    data = {"train_file": list(impressions(6000)), "dev_file": list(impressions(300, seed=1))}
    return data | {
        "num_hidden": 0,
        "num_train_steps": 400,
        "train_batch_size": 64,
        "rescale_dense_ftrs": False,
    }


def test_without_positions_the_model_learns_the_old_ranker(flags, tmp_path):
    assert glitter(train(tmp_path, **flags, position_column_name="")) > 0.6


def test_with_them_it_learns_their_bias_apart(flags, tmp_path):
    result = train(tmp_path, **flags, position_column_name="rank", report=True)
    assert abs(glitter(result)) < 0.25
    positions, chances = zip(*evidence_of(result.out_dir).examination, strict=True)
    assert positions == (1, 2, 3, 4, 5) and chances == pytest.approx(1 / np.array(positions), abs=0.07)
    assert "Learned chance of being examined" in (tmp_path / "report.html").read_text()
    comparison = compare(evidence_of(result.out_dir))
    assert all(0 < one.model <= 1 + 1e-9 for one in comparison.examples(1))
    assert all(0.4 < one.model < 1 for slices in comparison.slices().values() for one in slices)
    model = load_model(tmp_path)
    assert model.evaluate(flags["dev_file"]).metrics == pytest.approx(result.dev)
    assert result.comparison["baselines"]["random"]["model"] == pytest.approx(result.dev["corrected_ndcg@10"])


def test_the_linear_model_and_the_trees_give_no_credit_for_the_position_either(flags, tmp_path):
    train(tmp_path, **flags | {"num_train_steps": 1}, propensity_column_name="chance", trees=True)
    blend = Blend.within(RunDirectory(str(tmp_path)).best.newest().weights)
    docs = np.random.default_rng(1).normal(size=(500, 2)).astype(np.float32)
    for_quality, for_glitter, _ = np.linalg.lstsq(np.c_[docs, np.ones(500)], scores_of(blend, docs))[0]
    assert abs(for_glitter) < 0.25 * for_quality


def test_known_propensities_in_a_column_or_a_file(flags, tmp_path):
    (tmp_path / "curve").write_text(
        "position,propensity\n" + "".join(f"{rank},{1 / rank}\n" for rank in range(1, 6))
    )
    from_column = train(tmp_path / "a", **flags, propensity_column_name="chance")
    from_file = train(
        tmp_path / "b", **flags, position_column_name="rank", propensity_file=tmp_path / "curve"
    )
    assert abs(glitter(from_column)) < 0.25 and from_file.dev == pytest.approx(from_column.dev)


@pytest.mark.parametrize(("noise", "warns"), [(0, True), (1, False)])
def test_a_log_in_which_nothing_moves_gets_a_warning(tmp_path, logged, noise, warns):
    source = source_of(list(impressions(90, noise)), tmp_path, position_column_name="rank")
    assert positions_in(source, source.counts.schema) == [1, 5]
    assert any("may not separate position from relevance" in line for line in logged) == warns


@pytest.mark.slow
def test_positions_are_used_unasked_and_odd_ones_stop_nothing(flags, tmp_path, logged):
    odd = {7: None, 507: -1, 20_007: "top", 29_007: 1.5}
    rows = [row | {"rank": odd.get(at, 2 * row["rank"] - 2)} for at, row in enumerate(flags["train_file"])]
    dev = [{name: row[name] for name in row if name != "rank"} for row in flags["dev_file"]]
    result = train(tmp_path, **flags | {"train_file": rows, "dev_file": dev, "report": True})
    assert abs(glitter(result)) < 0.25
    assert any("4 documents have no position" in line for line in logged)


def test_a_named_position_needs_a_value(tmp_path):
    rows = [row | {"rank": None} for row in impressions(30)]
    with pytest.raises(DetextError, match="column 'rank': 150 documents lack it"):
        train(tmp_path, train_file=rows, dev_file=rows, position_column_name="rank")


@pytest.mark.parametrize(
    "text",
    [
        "1\n0.5\n",
        "\ufeffposition;chance\r\n2;0,5\r\n1;1\r\n",
        "1 1\n2\t5e-1\n",
        '"pos","p"\n"1","1"\n"2",".5"',
    ],
)
def test_ways_to_write_propensities(tmp_path, text):
    (tmp_path / "a").write_text(text)
    assert read_propensities(str(tmp_path / "a")) == [1, 1, 0.5]


@pytest.mark.parametrize(
    "text",
    ["", "0,1\n1,0.5\n", "1,1\n3,0.3\n", "1,1\n2,0.0\n", "1,1\n1,0.5\n", "1\n0,5\n0,3\n", "1,1\n2,half\n"],
)
def test_bad_propensities_are_refused(tmp_path, text):
    (tmp_path / "a").write_text(text)
    assert refusal(read_propensities, str(tmp_path / "a")).startswith(str(tmp_path / "a"))
