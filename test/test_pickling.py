"""Models, flags, results and errors cross to other processes."""

import copy
import functools
import multiprocessing
import operator
import pickle
import shutil
import signal

import pandas as pd
import pytest

import detext
from detext import DetextArg, DetextError, load_model
from detext.errors import Interrupted, PeerError
from detext.storage import DamagedBundle
from test.support import ROOT, read_jsonl

pytestmark = pytest.mark.xdist_group("pickling")

STORED = ROOT / "test/fixtures/format-1"
LISTS = read_jsonl(STORED / "data.jsonl")
RANK = operator.methodcaller("rank", "blue rug", ["Light blue rug", "Modern white rug"])


@functools.cache
def lstm():
    return load_model(STORED / "lstm")


def test_a_model_pickles_by_value_with_its_vectors_passes_and_precision(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "stored")
    options = {"first_pass_model_dir": folder / "cnn", "document_vectors_file": folder / "vectors.parquet"}
    model = load_model(folder / "bert", **options, rerank_top=3, precision="bfloat16")
    shutil.rmtree(folder)
    by_key = [{name: row[name] for name in row if name not in ("doc_title", "docId_brand")} for row in LISTS]
    restored = pickle.loads(pickle.dumps(model))
    assert list(restored.predict(by_key)) == list(model.predict(LISTS))
    assert pickle.loads(pickle.dumps(restored.evaluate(LISTS))) == model.evaluate(LISTS)


def test_a_deep_copy_scores_alike():
    assert RANK(copy.deepcopy(lstm())) == RANK(lstm())


@pytest.mark.slow
def test_a_spawned_pool_ranks_and_returns_errors(capfd):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply_async(RANK, [lstm()]).get(200) == RANK(lstm())
        with pytest.raises(DetextError, match="--train_file is required"):
            pool.apply_async(detext.run_detext, [{}]).get(200)
    assert capfd.readouterr().err == ""


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_pool_gets_an_error_where_tensorflow_would_hang():
    calls = [(RANK, lstm()), (load_model, STORED / "lstm")]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for function, argument in calls:
            with pytest.raises(DetextError, match="spawn"):
                pool.apply_async(function, [argument]).get(60)


@pytest.mark.parametrize(
    "error", [DetextError("a"), DamagedBundle("b"), PeerError("c", 3), Interrupted(signal.SIGTERM, 7)]
)
def test_an_error_keeps_its_kind_message_and_status(error):
    restored = pickle.loads(pickle.dumps(error))
    assert (type(restored), str(restored), vars(restored)) == (type(error), str(error), vars(error))


def test_flags_keep_their_table():
    args = DetextArg(train_file=pd.DataFrame(LISTS), out_dir="run", num_hidden=[3])
    restored = pickle.loads(pickle.dumps(args)).replace()
    assert restored == args and restored.train_file.rows.equals(args.train_file.rows)
