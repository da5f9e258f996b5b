import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from detext.export.saved_model import raw_values
from detext.spec import dates

in_graph = tf.function(lambda text: raw_values.days_of(text, "added"), [tf.TensorSpec([], tf.string)])


def number(high, digits=2):
    return st.integers(0, high).map(lambda value: f"{value:0{digits}}")


def joined(*parts):
    return st.tuples(*(st.sampled_from(one) if isinstance(one, list) else one for one in parts)).map("".join)


MARKS, SPACES = ["-", "/"], ["", "", " ", "\t", "\n", "\v", "\u00a0"]
DAYS = joined(number(9999, 4), MARKS, number(13) | number(13, 1), MARKS, number(32) | number(32, 1))
ZONES = st.sampled_from(["", "Z", " UTC", "-08"]) | joined(
    ["+", "-", " +"], number(14), ["", ":"], number(59)
)
TIMES = joined([" ", "T"], number(25), [":"], number(61), ["", ":07", ":59.999", ":99"], ZONES)
MISSING = st.sampled_from(["", "NaT", "n/a", "NULL", "\\N", "0000-00-00", "soon"])
TEXTS = joined(SPACES, joined(DAYS, st.just("") | TIMES) | MISSING, SPACES)


@given(st.lists(TEXTS, min_size=4, max_size=4))
def test_the_graph_reads_dates_as_the_files_are_read(texts):
    for text in texts:
        try:
            days = dates.days_of(text)
        except ValueError:
            with pytest.raises(tf.errors.InvalidArgumentError, match="added needs dates"):
                in_graph(text)
        else:
            np.testing.assert_allclose(in_graph(text), days, rtol=0, atol=1e-8, err_msg=text)


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("1970-01-01", 0),
        ("1969/12/31 18:00", -0.25),
        ("2000-03-01", 11017),
        ("1970-01-02T06:00:00+06:00", 1),
        ("1970-01-01T00:00:00.5-0130", 0.0625),
        ("NaT", np.nan),
    ],
)
def test_days(text, days):
    np.testing.assert_equal([dates.days_of(text), in_graph(text).numpy()], [days, days])


@pytest.mark.parametrize(
    "text", ["1900-02-29", "2024-13-01", "2024-01-01 25:00", "2024-01-01 10:61", "1/2/24"]
)
def test_what_is_no_date_is_refused(text):
    with pytest.raises(ValueError):
        dates.days_of(text)
    with pytest.raises(tf.errors.InvalidArgumentError):
        in_graph(text)
