"""TF32 is off while DeText computes, and the caller's setting comes back."""

import numpy as np
import pytest
import tensorflow as tf

from detext import load_model
from detext.data.table import Table
from detext.inference.loading import BackendConfig, load_split_backend
from detext.model import scorer
from detext.runtime import full_float32, using_tensorflow
from test.support import ROOT

STORED = ROOT / "test/fixtures/format-1"
is_on = tf.config.experimental.tensor_float_32_execution_enabled
switch = tf.config.experimental.enable_tensor_float_32_execution


@pytest.fixture(autouse=True)
def tf32_on():
    """The setting belongs to the process, which runs other tests before and after, in any order."""
    before = is_on()
    switch(True)
    yield
    switch(before)


@pytest.mark.parametrize("setting", [False, True])
def test_the_callers_setting_comes_back_after_an_error(setting):
    switch(setting)
    with pytest.raises(KeyError), using_tensorflow():
        assert not is_on()
        raise KeyError
    assert is_on() == setting


def test_it_stays_off_until_the_last_of_overlapping_calls_ends():
    first, second = full_float32(), full_float32()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert not is_on()
    second.__exit__(None, None, None)
    assert is_on()


def test_a_loaded_model_computes_without_it(monkeypatch):
    seen = []
    monkeypatch.setattr(scorer, "finite", lambda outputs: seen.append(is_on()) or np.asarray(outputs))
    for vectors in ("", STORED / "vectors.parquet"):
        list(load_model(STORED / "cnn", document_vectors_file=vectors).predict(STORED / "data.jsonl"))
    backend = load_split_backend(STORED / "cnn", BackendConfig())
    backend.encode(*Table.of_distinct(dict.fromkeys(backend.spec.schema.doc_strings, (b"rug",)), 1))
    assert len(seen) >= 3 and not any(seen)
    assert is_on()
