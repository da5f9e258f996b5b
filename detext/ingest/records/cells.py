"""Reads one column of one row as text or numbers, or says why it cannot."""

import contextlib
import datetime
import decimal
import math
import re
from typing import Any

import numpy as np

from detext.errors import brief, suggest
from detext.ingest.formats.row import MAX_TEXT_BYTES, Row
from detext.spec import dates

_STRINGS = (str, bytes)
_SEQUENCES = (list, tuple, np.ndarray)
_SPELLED = {"true": 1.0, "false": 0.0} | dict.fromkeys(
    ["", "na", "n/a", "#n/a", "null", "none", "\\n"], np.nan
)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_LONGEST_INTEGER = 64
_LATEST_SECOND = 1e11  # A later time is in milli-, micro- or nanoseconds.
_LARGEST = 1e100  # Sums of smaller numbers cannot overflow.
_MOST_POSITION = 1 << 24  # Up to here float32 holds every whole number.
WHOLE_FLOAT = re.compile(r"(0|-?[1-9][0-9]*)\.0+")


def cell(row: Row, column: str) -> Any:
    """Returns the column's value. If the row lacks it, raises an error that suggests a similar name."""
    if column not in row.values:
        names = [str(name) for name in row.values]
        hint = suggest(column, names) or f" The record has {brief(sorted(names))}."
        raise row.error(column, f"it is missing.{hint} Add it, or name another with the column flags.")
    return row.values[column]


def is_sequence(value: Any) -> bool:
    return isinstance(value, _SEQUENCES)


def is_nested(value: Any) -> bool:
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.ndim > 1
    return is_sequence(value) and not set(map(type, value)).isdisjoint(_SEQUENCES)


def is_missing(value: Any) -> bool:
    """Whether the value is null, NaN, a blank text, or a list of nothing else."""
    if isinstance(value, _STRINGS):
        return not value.strip()
    return all(map(is_missing, value)) if is_sequence(value) else value is None or value != value


def is_word(value: Any) -> bool:
    """Whether the value is text that cannot be read as a number, a boolean or a missing value."""
    if not isinstance(value, _STRINGS):
        return False
    try:
        _number((value if isinstance(value, str) else value.decode()).replace(",", ""), False)
    except ValueError:
        return True
    return False


def items(row: Row, column: str) -> list[Any]:
    """Returns the column's values as a list. A single value counts as a list of one."""
    return items_of(cell(row, column))


def items_of(value: Any) -> list[Any]:
    return list(value) if is_sequence(value) else [value]


def single(row: Row, column: str) -> Any:
    """Returns the column's one value. Outside a tf.train.Example, repeats of one value count as one."""
    values = items(row, column)
    # A table that was grouped into lists repeats its query for each document.
    if not values or (
        len(values) > 1 and (row.is_example or any(repr(one) != repr(values[0]) for one in values))
    ):
        raise row.error(column, f"it needs one value for the whole record, and has {len(values)}.")
    return values[0]


def text(row: Row, column: str, value: Any) -> bytes:
    """Returns the value as UTF-8 text. Null and NaN, which is how pandas writes null, are the empty text."""
    if isinstance(value, _STRINGS):
        try:
            encoded = value.encode() if isinstance(value, str) else value.decode().encode()
        except UnicodeError:
            remedy = "Save the file as UTF-8, or name its --encoding, such as cp1252."
            raise row.error(column, f"{brief(value)} is not valid UTF-8. {remedy}") from None
        if len(encoded) > MAX_TEXT_BYTES:
            raise row.error(column, f"a text passes the limit of {MAX_TEXT_BYTES >> 20} MB. Shorten it.")
        return encoded
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return b""
    if isinstance(value, int | float | np.number | decimal.Decimal | datetime.date | datetime.time):
        # pandas turns the id 7 into 7.0 when its column has a gap.
        return str(int(value) if isinstance(value, float) and value.is_integer() else value).encode()
    raise row.error(column, f"it needs text, and has {brief(value)}.")


def texts(row: Row, column: str, values: list[Any]) -> list[bytes]:
    """Returns `text` of each value, by a fast path where all are strings, or an Example's bytes."""
    try:
        strings = map(bytes.decode, values) if row.is_example else values
        encoded = list(map(str.encode, strings))
        if max(map(len, encoded), default=0) <= MAX_TEXT_BYTES:
            return encoded
    except (TypeError, UnicodeError):
        pass
    return [text(row, column, value) for value in values]


def ids(row: Row, column: str, value: Any) -> bytes:
    """Returns ids separated by spaces, given such a text or a list of ids."""
    return b" ".join(text(row, column, part) for part in items_of(value))


def lines(row: Row, column: str, values: list[Any]) -> list[bytes]:
    """Returns each value as text, with the items of a list on a line each."""
    if not is_nested(values):
        return texts(row, column, values)
    with contextlib.suppress(TypeError, ValueError):  # A fast path for lists of strings that are not empty.
        joined = ["\n".join(value).encode() for value in values if type(value) is list and "" not in value]
        if len(joined) == len(values) and max(map(len, joined), default=0) <= MAX_TEXT_BYTES:
            return joined
    parts = (texts(row, column, items_of(value)) for value in values)
    return [b"\n".join(filter(None, items)) for items in parts]


def days(row: Row, column: str, value: Any) -> float:
    """Returns a date as days since 1970. Null becomes NaN."""
    try:
        return dates.days_of(text(row, column, value).decode())
    except ValueError:
        raise row.error(column, f"{brief(value)} is not a date. Write it as 2024-03-31.") from None


def earliest(row: Row, column: str) -> float:
    """Returns the earliest of a column's times, as seconds since 1970; NaN if it has none.

    Numbers that are too small for that, such as those of days, stay as they are.
    """
    times = (_seconds(row, column, value) for value in items_of(row.values.get(column, [])))
    return min((time for time in times if not math.isnan(time)), default=math.nan)


def _seconds(row: Row, column: str, value: Any) -> float:
    is_plain = isinstance(value, float | np.number) or (type(value) is int and abs(value) < 2**63)
    seconds = float(value) if is_plain else _parsed_time(row, column, value)
    if math.isinf(seconds):
        raise row.error(column, "the time is infinite. Use a finite number.")
    return seconds if seconds <= _LATEST_SECOND else float(in_seconds(np.array(seconds)))


def in_seconds(times: np.ndarray) -> np.ndarray:
    """Returns finite times since 1970 in seconds, given in those or in any thousandth part of them."""
    while (is_finer := times > _LATEST_SECOND).any():
        times = np.where(is_finer, times / 1000, times)
    return times


def _parsed_time(row: Row, column: str, value: Any) -> float:
    spelled = text(row, column, value).decode()
    with contextlib.suppress(ValueError):
        return round(dates.days_of(spelled) * dates.SECONDS_IN_DAY, 0)
    with contextlib.suppress(ValueError):
        return _number(spelled, row.has_decimal_commas)
    remedy = "Write it as 2024-03-31 14:05:00 or as seconds since 1970, or give --time_column_name ''."
    raise row.error(column, f"{brief(spelled)} is not a time. {remedy}")


def numbers(row: Row, column: str, value: Any, dtype: type = np.float32) -> np.ndarray:
    """Returns `value` as an array of the same shape. Null becomes NaN; infinity is refused."""
    try:
        array = _floats(value, row.has_decimal_commas, dtype)
    except _Ambiguous as error:
        problem = f"in {brief(error.args[0])} the mark may be a decimal one or may group thousands."
        raise row.error(column, f"{problem} Write numbers with a decimal point and no grouping.") from None
    except (ValueError, TypeError, OverflowError, RecursionError):
        shown = value[0] if is_sequence(value) and len(value) == 1 else value
        raise row.error(column, f"it needs numbers, in rows of one length, and has {brief(shown)}.") from None
    if np.isinf(array).any():
        position = int(np.flatnonzero(np.isinf(array))[0]) + 1
        raise row.error(
            column, f"value {position} is infinite, or beyond {array.dtype}. Use a finite number."
        )
    return array


class _Ambiguous(ValueError):
    """The error for a number such as 1,234, whose mark may be a decimal one or may group thousands."""


def _floats(value: Any, has_decimal_commas: bool, dtype: type) -> np.ndarray:
    def spelled(item: Any) -> Any:
        if is_sequence(item):
            return [spelled(part) for part in item]
        return _number(item, has_decimal_commas) if isinstance(item, str) else item

    with np.errstate(over="ignore"):
        try:
            return np.asarray(spelled(value) if has_decimal_commas else value, dtype)
        except ValueError:
            return np.asarray(spelled(value), dtype)


def _number(text: str, has_decimal_commas: bool) -> float:
    """Parses a number as spreadsheets and databases write it. "n/a", "null" and the like give NaN."""
    text = text.strip().lower().replace("−", "-")
    if text in _SPELLED:
        return _SPELLED[text]
    # With decimal commas, swap "," and "." to get the English notation.
    english = text.translate({44: 46, 46: 44}) if has_decimal_commas else text
    if _GROUPED.fullmatch(english):
        if "." not in english and english.count(",") == 1:
            raise _Ambiguous(text)
        english = english.replace(",", "")
    return float(english.replace(",", "."))


def loose_numbers(values: list[Any], has_decimal_commas: bool = False) -> np.ndarray:
    """Returns float64 [n], with NaN for each value that is not one number of a usable size."""
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        if (array := np.asarray(values, np.float64)).ndim == 1:
            return np.where(np.abs(array) < _LARGEST, array, np.nan)
    array = np.full(len(values), np.nan)
    for at, value in enumerate(values):
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            array[at] = _number(value, has_decimal_commas) if isinstance(value, str) else float(value)
    return np.where(np.abs(array) < _LARGEST, array, np.nan)


def positions(row: Row, column: str, size: int) -> np.ndarray:
    """Returns where each document was shown, float64 [size], with NaN where that is not known."""
    values = loose_numbers(items(row, column), row.has_decimal_commas)
    return as_positions(values) if len(values) == size else np.full(size, np.nan)


def as_positions(values: np.ndarray) -> np.ndarray:
    """Returns the numbers, with NaN for all but whole ones from 0."""
    return np.where((values >= 0) & (values < _MOST_POSITION) & (values % 1 == 0), values, np.nan)


def required_numbers(row: Row, column: str, value: Any) -> np.ndarray:
    """Returns `value` as float32 [n], and refuses NaN and null."""
    array = numbers(row, column, value).ravel()
    if np.isnan(array).any():
        position = int(np.flatnonzero(np.isnan(array))[0]) + 1
        raise row.error(column, f"value {position} is NaN or null. Give it a number, or remove the entry.")
    return array


def integers(row: Row, column: str, value: Any) -> np.ndarray:
    """Returns `value` as int64 [n], and refuses numbers that are not whole."""
    try:
        strings = filter(str.__instancecheck__, value) if type(value) is list else ()
        if max(map(len, strings), default=0) > _LONGEST_INTEGER:  # NumPy would pad every item to it.
            raise ValueError
        array: np.ndarray = np.asarray(value).ravel()
        if array.dtype.kind in "US":  # pandas writes 3 as 3.0 when its column has a gap.
            array = np.array([re.sub(r"\.0+\s*$", "", item) for item in array.astype(str).tolist()], str)
        with np.errstate(invalid="ignore"):
            whole = array.astype(np.int64)
        if array.dtype.kind == "U" or (whole == array).all():
            return whole
    except (ValueError, TypeError, OverflowError):
        pass
    raise row.error(column, f"it needs whole numbers, and has {brief(value)}.")


def key(row: Row, column: str, value: Any) -> Any:
    """Returns a uid or document key as a number or a str, so that predictions give it back as it came."""
    if type(value) is str and value.isascii() and len(value) <= MAX_TEXT_BYTES:
        return value
    if isinstance(value, int | np.integer) or (isinstance(value, float) and np.isfinite(value)):
        return value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, float | dict) or is_sequence(value):
        raise row.error(column, f"a key must be text or a number, not {brief(value)}.")
    return text(row, column, value).decode()


def canonical_key(text: str) -> str:
    """Returns the form under which keys are compared: " 13" and "13.0" give "13"; "007" and "1.10" stay."""
    text = text.strip()
    # pandas writes 13 as 13.0 when its column has a gap. It never writes a leading zero.
    whole = ".0" in text and WHOLE_FLOAT.fullmatch(text)
    return whole[1] if whole else text
