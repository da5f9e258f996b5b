"""Graphs must not grow with the columns, since tracing and saving them takes most of a short run."""

import collections

import pytest

from detext.export.saved_model.endpoints import Endpoints
from detext.export.saved_model.graphs import Graphs
from detext.export.saved_model.signature import as_signature, legal_names
from detext.model.scorer import Scorer
from detext.report.importance import _dense_features
from test.model.building import Built
from test.support import TINY


def served_ops(folder, columns):
    """The number of ops that compute anything in the default signature and in the parser of Examples."""
    scorer = Scorer(
        Built(
            folder,
            [{"query": "a", "doc_text": ["a", "b"], "label": [1, 0], **columns}],
            **{
                flag: names
                for flag, start in (("dense_ftrs_column_names", "x"), ("doc_text_column_names", "doc_"))
                if (names := [name for name in ["doc_text", *columns] if name.startswith(start)])
            },
            query_column_name="query",
            **TINY,  # The default network depends on the number of columns.
        ).spec
    )
    counts, endpoints = collections.Counter(), Endpoints(scorer.spec, Graphs(scorer.spec, scorer.model))
    for name in ("serving_default", "serving_examples"):
        serve, specs = endpoints.signatures()[name]
        graph = as_signature(serve, specs, legal_names(specs)).graph.as_graph_def()
        counts.update(node.op for node in graph.node)
        counts.update(node.op for function in graph.library.function for node in function.node_def)
    return counts.total() - sum(counts[op] for op in ("Placeholder", "Const", "Identity"))


@pytest.mark.slow
@pytest.mark.parametrize(("start", "values", "most"), [("x", [1, 2], 0), ("doc_", ["a", "b"], 60)])
def test_a_further_column_adds_few_ops(start, values, most, tmp_path):
    few, many = (served_ops(tmp_path, {f"{start}{i}": values for i in range(count)}) for count in (2, 12))
    assert (many - few) / 10 <= most


def test_importance_shuffles_runs_of_columns_in_a_very_wide_table():
    features = dict(_dense_features({f"x{number}": 1 for number in range(20_000)}, most=2000))
    assert len(features) == 2000 and features["x10 to x19"].numbers == slice(10, 20)
