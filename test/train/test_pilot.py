"""The pilot, on generated data where it is known which features matter and whether embeddings can help."""

import contextlib

import numpy as np
import pytest

from detext import DetextArg, load_model, run_detext
from detext.spec.model_spec import is_trees_alone
from detext.train.blending.blend import fit_trees
from detext.train.blending.pilot import run_pilot
from detext.train.preparation.job import prepare
from detext.train.run_directory.directory import RunDirectory
from test.support import write_jsonl
from test.train.test_blending import SIZE, data_of, lists_of, scores_of


@pytest.mark.parametrize(("count", "are_dropped"), [(3000, True), (300, False)])
def test_many_lists_drop_features_but_not_those_that_matter(count, are_dropped):
    features = np.random.default_rng(0).normal(size=(count * SIZE, 120)).round(1).astype(np.float32)
    labels = lists_of(features, features[:, 100] - np.abs(features[:, 7])).labels
    data = data_of(features, labels, [SIZE] * count)
    dev = data_of(features[: 1000 * SIZE], labels[: 1000 * SIZE], [SIZE] * min(count, 1000))
    pilot = run_pilot(data, dev, DetextArg(train_file="a", out_dir="b", pmetric="mrr"))
    assert (len(pilot.columns) < 100) == are_dropped and {7, 100} <= set(pilot.columns)
    found, dev_scores, _ = fit_trees(pilot)
    scores = scores_of(found, features)  # The stored blend reads all the features.
    np.testing.assert_allclose(scores[pilot.dev.pairs.values], dev_scores, atol=1e-4)
    assert lists_of(features, labels).measure(scores, "mrr").mean() > 0.8


def searches(kind, count, seed):
    """Yields lists whose first document is relevant. It is often cheap, and mostly has the query's word."""
    rng, tastes = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(2, 30, 3))
    for _ in range(count):
        topics, user = rng.choice(30, SIZE, replace=False), rng.integers(30)
        prices, query = rng.normal(size=SIZE) - (np.arange(SIZE) == 0), f"term{topics[0]}"
        if rng.random() < 0.25:
            query = f"other{topics[0]}" if kind == "synonyms" else "anything"
            if kind == "tastes":
                topics = topics[np.argsort(-tastes[0, topics] @ tastes[1, user])]
        yield {
            "query": f"{query} filler{rng.integers(200)}",
            "doc_title": [f"term{topic} word{rng.integers(50)}" for topic in topics],
            "doc_text": [f"word{rng.integers(500)} word{rng.integers(500)}" for _ in topics],
            "userId_user": f"user{user}",
            "dense_features": prices[:, None].tolist(),
            "label": [1] + [0] * (SIZE - 1),
        }


def flags_for(folder, kind, train=3200, dev=1500):
    for seed, (name, count) in enumerate({"train": train, "dev": dev}.items()):
        write_jsonl(folder / name, list(searches(kind, count, seed)))
    return DetextArg(train_file=folder / "train", dev_file=folder / "dev", out_dir=folder / "run")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "counts"), [("synonyms", ()), ("tastes", ()), ("matches", (500,)), ("matches", (3200, 100))]
)
def test_the_network_stays_if_embeddings_help_or_the_lists_are_too_few_to_tell(tmp_path, kind, counts):
    with contextlib.ExitStack() as cleanup:
        job = prepare(
            flags_for(tmp_path, kind, *counts), RunDirectory(str(tmp_path / "run")), str(tmp_path), cleanup
        )
    assert job.args.trees and not is_trees_alone(job.args)


@pytest.mark.slow
def test_a_run_trains_no_network_where_embeddings_cannot_help(tmp_path, logged):
    args = flags_for(tmp_path, "matches")
    result = run_detext(args)
    assert any("a network would add nothing" in line for line in logged) and result.dev["mrr"] > 0.8
    assert load_model(tmp_path / "run").evaluate(args.dev_file).metrics == pytest.approx(result.dev)
    logged.clear()
    resumed = run_detext(args.replace(resume_training=True))
    assert (resumed.steps, resumed.dev) == (0, result.dev) and not any("Boosting" in line for line in logged)
    assert run_detext(args.replace(num_epochs=0.1)).steps > 0
