"""Servers of the stored runs, as ONNX. Their tests share the xdist_group "server"."""

import functools
import subprocess

import pytest

from detext import load_model
from detext.cli.main import main
from test.server.servers import KEY, serving
from test.support import ROOT, read_jsonl, write_jsonl

FIXTURES = ROOT / "test/fixtures"


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Gives the ONNX export of a stored run, such as format-1-kinds/bert_mean."""

    @functools.cache
    def export(name):
        folder, run = tmp_path_factory.mktemp("exported"), FIXTURES / name
        if not run.exists():
            subprocess.run(["tar", "-xf", f"{run}.tar.xz", "-C", folder], check=True)
            run = folder / run.name
        main(["export", "--model_dir", str(run), "--format", "onnx", "--output_dir", str(folder / "onnx")])
        return folder / "onnx"

    return export


@pytest.fixture(scope="session")
def served(tmp_path_factory, exported):
    """A generator of a stored run's server, which has the same model's Python API as `model`."""

    def serve(name, *flags, key=None):
        with serving(tmp_path_factory.mktemp("server"), exported(name), *flags, key=key) as server:
            server.model = load_model(exported(name))
            yield server

    return serve


@pytest.fixture(scope="session")
def plain(served):
    """A transformer of one text, with a key and small limits."""
    limits = ["--max_body_mb=0.0625", "--max_documents=50", "--max_text_length=200", "--max_queue=4"]
    yield from served("format-1-kinds/bert_mean", *limits, key=KEY)


@pytest.fixture(scope="session")
def products():
    """The catalogue of format-5-kinds/catalogue, by key."""
    names = ("title", "colour", "tags", "price", "made", "look")
    lists = read_jsonl(FIXTURES / "format-5-kinds/judgments.jsonl")
    rows = (row for one in lists for row in zip(one["doc_id"], *map(one.get, names), strict=True))
    return {key: {"id": key, **dict(zip(names, values, strict=True))} for key, *values in rows}


@pytest.fixture(scope="session")
def catalogue(served, products, tmp_path_factory):
    """A model with every kind of column, and its catalogue."""
    path = write_jsonl(tmp_path_factory.mktemp("catalogue") / "products.jsonl", products.values())
    yield from served("format-5-kinds/catalogue", "--corpus_file", path)


@pytest.fixture(scope="session")
def calibrated(served):
    """A model of a brand, a price and a rating, with a calibration for each of two tasks."""
    yield from served("format-5/search", "--log_requests")


@pytest.fixture(scope="session")
def sparse(served):
    yield from served("format-1-kinds/ids_and_sparse")


@pytest.fixture(scope="session")
def classifier(served):
    yield from served("format-1-kinds/multiclass")
