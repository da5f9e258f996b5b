"""A serializer that is used again gives each example the bytes that TensorFlow gives it."""

import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from detext.ingest.formats.examples import Serializer

VALUES = st.one_of(
    st.tuples(st.just("bytes_list"), st.lists(st.binary(max_size=3), max_size=3)),
    st.tuples(st.just("float_list"), st.lists(st.floats(width=32, allow_nan=False), max_size=3)),
    st.tuples(st.just("int64_list"), st.lists(st.integers(-(2**63), 2**63 - 1), max_size=3)),
)
DTYPES = {"float_list": np.float32, "int64_list": np.int64}


@given(st.lists(st.dictionaries(st.sampled_from(["a", "ab"]), VALUES, min_size=1), max_size=8))
def test_nothing_is_left_of_an_earlier_example(examples):
    serialize = Serializer()
    for features in examples:
        columns = {
            name: np.array(values, DTYPES[kind]) if kind in DTYPES else values
            for name, (kind, values) in features.items()
        }
        fields = {name: {kind: {"value": values}} for name, (kind, values) in features.items()}
        expected = tf.train.Example(features={"feature": fields})
        assert serialize(columns) == expected.SerializeToString(deterministic=True)


def test_only_an_example_that_needs_it_has_a_float64_copy():
    serialize = Serializer()
    examples = [tf.train.Example.FromString(serialize({"x": np.array([x])})) for x in (0.5, 0.1, 0.25)]
    assert [len(example.features.feature) for example in examples] == [1, 2, 1]
