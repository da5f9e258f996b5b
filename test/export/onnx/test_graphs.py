"""Every kind of layer in ONNX, and the SavedModel's featurizer, against the trained model's own."""

import json
import tracemalloc

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detext.export.onnx.folder import onnx_files
from detext.export.onnx.graph import FLOAT, Graph
from detext.export.onnx.int8 import PRODUCTS, by_columns, by_text, by_token
from detext.export.saved_model.checking import errors_on
from detext.export.saved_model.endpoints import Endpoints
from detext.export.saved_model.graphs import Graphs
from detext.inference.onnx.sessions import Session
from detext.registry import ENCODERS, INTERACTIONS, ONNX_ENCODERS, ONNX_INTERACTIONS
from detext.spec.blend import Blend
from test.export.onnx.exporting import TEXTS, Pair, lists_from
from test.inference.cases import (
    BERT,
    BERT_CONFIG,
    CASES,
    PER_LIST,
    PREFIXES,
    SPARSE,
    Case,
    as_row,
    make_lists,
)
from test.model.building import Built
from test.support import TINY

EVERYTHING = CASES["cnn with everything"]
KINDS = CASES | {
    "wide windows": EVERYTHING._replace(
        flags={
            **SPARSE,
            "filter_window_sizes": [1, 4],
            "emb_sim_func": ["hadamard", "diff", "concat"],
            "add_doc_projection": True,
            "sparse_embedding_same_ftr_combiner": "mean",
            "rescale_dense_ftrs": False,
            "num_hidden": [4, 3],
        }
    ),
    "deep lstm": Case(
        "ranking", "query doc_title", {"ftr_ext": "lstm", "num_layers": 2, "emb_sim_func": ["maxsim"]}
    ),
    "late bert": Case("ranking", "query doc_title", {**BERT, "bert_mode": "bi", "emb_sim_func": ["knrm"]}),
    "words alone": Case("ranking", "query usr_headline doc_title doc_body", {"emb_sim_func": ["lexical"]}),
    "a text twice": Case("ranking", "query doc_title doc_body doc_title", {}),
    "numbers alone": Case("ranking", "dense_features", {}),
}
NUMBERS = st.none() | st.floats(-(2.0**100), 2.0**100, width=32) | st.integers(-3, 2020).map(float)


def pair_of(case, folder):
    ranks, flags = case.task == "ranking", {**TINY, "task_type": case.task, "trees": False, **case.flags}
    for role, prefix in PREFIXES.items():
        flags[f"{role}_column_names"] = [name for name in case.columns.split() if name.startswith(prefix)]
    if case.flags.get("ftr_ext") == "bert":
        (folder / "config.json").write_text(json.dumps(BERT_CONFIG))
        (folder / "vocab.txt").write_text("[UNK]\n[CLS]\n[SEP]\nred\nblue\nlamp\nrug\ncafe")
        flags |= {"bert_config_file": folder / "config.json", "vocab_file": folder / "vocab.txt"}
    rows = [as_row(*one, ranks) for one in make_lists(case)]
    pair = Pair(Built(folder, rows, **flags), noise=0.2)
    return pair, lists_from(rows, pair.spec)


def endpoints_of(pair):
    return Endpoints(pair.spec, Graphs(pair.spec, pair.scorer.model))


def stump(unfitted, share):
    """One tree, which adds 3 if the first signal is above 0.25, and else -1."""
    nodes = (
        np.int32([0, 0, 0]),
        np.float32([0.25, np.inf, np.inf]),
        np.int32([1, 1, 2]),
        np.float32([0, -1, 3]),
    )
    return Blend(np.float32([share]), unfitted.linear, np.int32([0]), *nodes)


def odd_rows(case):
    special = {
        "dense_features": st.lists(NUMBERS, min_size=2, max_size=2),
        "Clicks": st.dictionaries(st.integers(0, 6), st.floats(-2, 2, width=32).map(lambda x: round(x, 2))),
        "task_id": st.sampled_from([5, 6]),
    }
    shared, document = (
        st.fixed_dictionaries(
            {name: special.get(name, TEXTS) for name in case.columns.split() if (name in PER_LIST) == once}
        )
        for once in (True, False)
    )
    ranks = case.task == "ranking"
    documents = st.lists(document, min_size=1, max_size=4 if ranks else 1)
    return st.lists(st.builds(as_row, shared, documents, st.none(), st.just(ranks)), min_size=1, max_size=3)


@pytest.mark.parametrize("kind", KINDS)
def test_the_graphs_score_as_the_layers_do(kind, tmp_path):
    pair, lists = pair_of(KINDS[kind], tmp_path)
    pair.assert_equal_on(lists)
    pair.assert_equal_on(lists.take(np.arange(1)))  # All its texts are empty.

    @settings(max_examples=8)
    @given(odd_rows(KINDS[kind]))
    def on_odd_input(rows):
        pair.assert_equal_on(lists_from(rows, pair.spec))

    on_odd_input()
    exact, rounded = pair.exported.score(lists), pair.in_onnx(by_text).score(lists)
    assert np.abs(rounded - exact).max() < 0.3 * exact.std()


def test_a_catalogues_signals_are_the_graphs(tmp_path):
    roles = ["title=text", "notes=texts", "tags=tags", "colour=category", "year=number", "added=date"]
    roles += ["shape=vector", "device=query_category", "day=query_date", "taste=query_vector"]
    words = st.lists(
        st.sampled_from(["red", "Lamp", "lamps", "café", "cafe", "2020", "7", ",", "東"]), max_size=6
    ).map(" ".join)
    dates, vectors = st.none() | st.dates().map(str), st.lists(NUMBERS, min_size=2, max_size=2)
    of_documents = {
        "title": words | TEXTS,
        "notes": st.lists(words, max_size=2),
        "tags": st.lists(words, max_size=3).map(";".join),
        "colour": st.sampled_from(["Navy Blue", " red", 7.0, "7.0", True, None]),
        "year": st.sampled_from([7, 2020]) | NUMBERS,
        "added": dates,
        "shape": vectors,
    }
    of_list = {
        "query": words,
        "device": st.sampled_from(["phone", "desk top", None]),
        "day": dates,
        "taste": vectors,
    }
    odd_lists = st.fixed_dictionaries(
        of_list | {name: st.lists(one, min_size=3, max_size=3) for name, one in of_documents.items()}
    )
    rows = [
        {
            "query": ["red lamp", "café 2020", "lamps"][number % 3] + f" {number}",
            "device": ["phone", "desk top"][number % 2],
            "day": f"2021-03-{number % 28 + 1:02}",
            "taste": [number, 1.5],
            "title": ["red lamp", "Lamp café", "lamps 7"],
            "notes": [["red", "東"], [], ["cafe"]],
            "tags": ["red;Lamp", "red lamps", ""],
            "colour": ["Navy Blue", "red", "7"],
            "year": [2000 + number % 20, 1990 + number, 999999999 if number % 5 else None],
            "added": ["2020-01-01", None, "1999-12-31"],
            "shape": [[1, 2], [0, 0], [-1, number]],
            "label": np.roll([2, 1, 0], number % 2).tolist(),
        }
        for number in range(60)
    ]
    pair = Pair(Built(tmp_path, rows, **TINY, column_roles=roles, trees=True), noise=0.1)
    assert pair.spec.history and pair.spec.vocabularies.categories.keys() == {"tags", "colour", "device"}
    assert pair.spec.dense_scale.outlying
    pair.assert_equal_on(lists_from(rows, pair.spec))
    assert errors_on(lists_from(rows, pair.spec), endpoints_of(pair), pair.scorer).faults.max() < 1e-5

    @settings(max_examples=25)
    @given(st.lists(odd_lists, min_size=1, max_size=3))
    def on_odd_input(rows):
        pair.assert_equal_on(lists_from(rows, pair.spec))

    on_odd_input()


def test_a_very_long_query_is_matched_in_parts_and_in_little_memory(tmp_path):
    pair, _ = pair_of(KINDS["words alone"], tmp_path)
    query = "red " + np.random.default_rng(0).bytes(6000).hex()
    row = {
        "query": query,
        "usr_headline": "",
        "doc_title": [f"red {n:x}" for n in range(1000)],
        "doc_body": ["a"] * 1000,
    }
    lists = lists_from([row], pair.spec)
    tracemalloc.start()
    pair.exported.score(lists)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # All at once, it takes over 300 MB.
    pair.assert_equal_on(lists)


def test_the_files_are_valid_and_open_in_a_stock_runtime(tmp_path):
    pair, _ = pair_of(EVERYTHING, tmp_path)
    for name, content in onnx_files(pair.scorer).items():
        (tmp_path / name).write_bytes(content)
    graphs = sorted(tmp_path.glob("*.onnx"))
    assert [path.stem for path in graphs] == ["encoder", "ids", "scorer"]
    for path in graphs:
        onnx.checker.check_model(path, full_check=True)
        assert onnxruntime.InferenceSession(path).get_outputs()


def test_a_network_without_a_share_is_left_out(tmp_path):
    pair, lists = pair_of(EVERYTHING._replace(flags=EVERYTHING.flags | {"trees": True}), tmp_path)
    pair.scorer.load(pair.scorer.weights() | stump(pair.scorer.blend, share=0).named())
    files = onnx_files(pair.scorer)
    assert [name for name in files if name.endswith(".onnx")] == ["scorer.onnx"]
    assert not {"Tanh", "MatMul"} & {
        node.op_type for node in onnx.load_from_string(files["scorer.onnx"]).graph.node
    }
    expected = np.where(pair.scorer.featurizer.signals(lists)[:, :1] > 0.25, 3, -1)
    assert pair.in_onnx().score(lists).tolist() == expected.tolist() and len(np.unique(expected)) == 2


def test_an_int8_score_does_not_depend_on_its_neighbours(tmp_path):
    pair, lists = pair_of(CASES["cross-encoder"], tmp_path)
    for rounded in map(pair.in_onnx, PRODUCTS.values()):
        alone = [rounded.score(lists.where(np.arange(lists.size) == doc)) for doc in range(lists.size)]
        np.testing.assert_allclose(np.concatenate(alone), rounded.score(lists), atol=1e-6)
        assert 1e-4 < np.abs(rounded.score(lists) - pair.exported.score(lists)).max() < 0.1


def multiplied(product, values, kernel):
    graph = Graph("product")
    result = product(graph.input("x", FLOAT, values.shape), np.float32(kernel), np.ones(kernel.shape[1]))
    graph.output("y", result, [len(values), kernel.shape[1]])
    return Session(graph.files(), "product")({"x": np.float32(values)})[0] - 1


@pytest.mark.parametrize("product", [by_text, by_token])
@pytest.mark.parametrize("rows", [63, 384])
def test_int8_products_do_not_saturate(product, rows):
    """The largest byte meets every weight. Without VNNI, two adjacent weights of 127 would be clipped."""
    kernel = np.random.default_rng(0).normal(size=(rows, 96)).astype(np.float32)
    kernel[:, :2] = [1, -1]
    whole, scales = by_columns(kernel)
    assert np.abs(np.add.reduceat(whole.astype(int), range(0, rows, 2))).max() * 255 < 2**15
    assert np.abs(whole * scales - kernel).max() < 0.03
    exact = 3 * whole.sum(0) * scales
    for tokens in (1, 9):
        found = multiplied(product, np.full((tokens, rows), 3.0), kernel)
        np.testing.assert_allclose(found, exact.repeat(tokens, 0), rtol=1e-5, atol=1e-5)


def test_a_scale_for_each_token_spares_the_others_a_huge_one():
    rng = np.random.default_rng(0)
    values, kernel = rng.normal(size=(4, 64)) * [[1000], [1], [1], [0]], rng.normal(size=(64, 64))
    errors = [
        np.abs(multiplied(way, values, kernel) - values @ kernel)[1:].max() for way in (by_token, by_text)
    ]
    assert errors[0] < 0.5 and errors[1] > 10


def test_every_part_has_an_onnx_form():
    assert (set(ONNX_ENCODERS), set(ONNX_INTERACTIONS)) == (set(ENCODERS), set(INTERACTIONS))
