"""Values that a caller might pass by mistake."""

import datetime
import decimal
import fractions
import io
import types
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa


def odd_values():
    """Values of every sort, made anew because some are used up. No text in them names a host."""
    looped = []
    looped.append(looped)
    return [
        *(None, True, False, 0, -1, 3, 2**70, 0.5, 1e300, np.nan, np.inf, 1j, ..., object(), len, dict),
        *("", " ", "None", "5", "rug", "a,b", '"', "\n", "\0", "\ud800", "@", "--", "é" * 300),
        *(b"", b"rug", b"\xff", bytearray(b"5"), memoryview(b"5"), Path("nowhere"), io.StringIO("rug")),
        *(decimal.Decimal("NaN"), fractions.Fraction(1, 3), datetime.date(2020, 1, 1), uuid.UUID(int=1)),
        *([], [None], [[]], [[1], [1, 2]], ["rug", 1], [{}], (1, 2, 3), range(3), looped, {1, 2}),
        *({}, {1: 2}, {"doc_title": "rug"}, [{1: 2}], types.SimpleNamespace(), iter([]), iter([None])),
        *(
            np.float32("nan"),
            np.True_,
            np.array(5),
            np.array([]),
            np.ones(3),
            np.ones((2, 3)),
            np.zeros(1, "V4"),
        ),
        *(np.array(["a", "b"]), np.array([None, 1]), np.ma.masked_invalid([1, np.nan, 2]), np.timedelta64(1)),
        *(np.zeros(2, [("a", "i4")]), np.zeros((), [("a", "i4")]), np.zeros((2, 2), [("a", "i4")])),
        *(pd.NA, pd.NaT, pd.Timestamp(0), pd.Series([]), pd.Series(["a", "b"]), pd.Index([1, 2])),
        *(pd.DataFrame(), pd.DataFrame([[1, 2]]), pd.DataFrame([[1, 2]], columns=["a", "a"]), pd.DataFrame),
        pd.DataFrame({"a": [1]}, pd.MultiIndex.from_tuples([(1, 2)], names=["b", "b"])),
        pd.DataFrame({("a", "b"): [1]}).groupby(level=0),
        *(pl.DataFrame(), pl.Series([1, None]), pl.DataFrame({"a": [1]}).lazy(), pl.col("a")),
        pl.DataFrame({"a": pl.Series([1], dtype=pl.Int128)}),
        *(pa.scalar(1), pa.array([1, None]), pa.chunked_array([["a"]]), pa.table({}), pa.table({"a": [1]})),
        pa.table({"a": pa.array([2**60], pa.timestamp("s"))}),
    ]
