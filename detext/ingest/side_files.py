"""Reads the files that come beside the data: vocabularies, embeddings and feature statistics."""

import io
import pickle
import re
from collections.abc import Callable, Container, Iterator
from typing import Any

import numpy as np

from detext import storage
from detext.errors import DetextError, brief
from detext.spec.dense_scale import StandardScale

_ASCII_SPACE = re.compile(r"[ \t\n\r\f\v]+")  # What tf.strings.split splits on.
_NPY_MAGIC = b"\x93NUMPY"
# Pickle protocols 0 and 1 have no magic byte. They open tuples, and then a list or a name such as numpy's.
_PICKLE_START = re.compile(rb"\x80|\(*(lp\d+\n|\]q[\x00\x01]|c[\w.]+\n\w+\n(p\d+\n|q[\x00\x01]))")


def read_vocabulary(path: str) -> list[str]:
    """Returns each line's first field. A token's id is its line's index, so none may be blank or repeated."""
    lines = [fields[0] for _, fields in _fields(path)]
    while lines and not lines[-1]:
        lines.pop()
    if not lines:
        raise DetextError(f"{path} is empty. Write one token on each line.")
    line_of: dict[str, int] = {}
    for number, token in enumerate(lines, start=1):
        if not token:
            raise DetextError(
                f"{path}, line {number} is blank, which would shift the ids after it. Remove it."
            )
        if line_of.setdefault(token, number) != number:
            raise DetextError(f"{path}, line {number} repeats {token!r} of line {line_of[token]}. Remove it.")
    return lines


def holds_array(path: str) -> bool:
    """Whether the file is a pickle or .npy, as opposed to text."""
    with storage.open_read(path) as stream, storage.decompressed(stream, path) as content:
        head = content.read(256)
    return head.startswith(_NPY_MAGIC) or _PICKLE_START.match(head) is not None


def read_matrix(path: str) -> np.ndarray:
    """Reads a pickled or .npy array of finite numbers, as float32 [rows, columns]."""
    with storage.open_read(path) as stream, storage.decompressed(stream, path) as content:
        stored = io.BytesIO(content.read())
    try:
        is_npy = stored.getbuffer()[: len(_NPY_MAGIC)] == _NPY_MAGIC
        loaded = np.load(stored) if is_npy else _ArraysOnly(stored, encoding="latin1").load()
        with np.errstate(over="ignore"):
            matrix = np.asarray(loaded, dtype=np.float32)
    except Exception as error:  # Unpickling can raise nearly anything.
        raise DetextError(f"{path} is not an array of numbers: {error}. Save one with numpy.save.") from error
    if matrix.ndim != 2 or not matrix.size or not np.isfinite(matrix).all():
        raise DetextError(f"{path} must hold a matrix of finite numbers. Its shape is {matrix.shape}.")
    return matrix


def read_word_vectors(path: str, wanted: Container[str], also_first: int) -> dict[str, np.ndarray]:
    """Reads GloVe or word2vec text. Returns the vectors of the `wanted` words and the first `also_first`."""
    vectors: dict[str, np.ndarray] = {}
    width = 0
    for number, fields in _fields(path):
        is_header = number == 1 and len(fields) == 2 and all(map(str.isdigit, fields))
        if is_header or not fields[0]:
            continue
        width = width or len(fields) - 1
        # Some GloVe files have a few entries with spaces in them, which no word can match.
        if len(fields) > width + 1 and not _is_number(fields[-width - 1]):
            continue
        is_needed = fields[0] in wanted or len(vectors) < also_first
        vector = _numbers(fields[1:], f"{path}, line {number}", "spaces") if is_needed else None
        if not width or len(fields) != width + 1:
            raise DetextError(f"{path}, line {number} needs a word and then {width or 'its'} numbers.")
        if vector is not None:
            vectors.setdefault(fields[0], vector)
    if not width:
        raise DetextError(f"{path} is empty. Write a word and then its numbers on each line.")
    if not vectors:
        raise DetextError(
            f"{path} has a vector for no word of the vocabulary. Check that they belong together."
        )
    return vectors


def read_dense_scale(path: str, features: int) -> StandardScale:
    """Reads the mean and standard deviation of each dense feature. A deviation of 0 becomes 1.

    The file is a pickled (means, deviations), or Spark's text: a line to ignore, the means, the deviations.
    """
    rows = list(read_matrix(path)) if holds_array(path) else _spark_rows(path)
    if [len(row) for row in rows] != [features, features] or (rows[1] < 0).any():
        raise DetextError(
            f"{path} must hold {features} means and {features} deviations of 0 or more, one for each dense "
            "feature; as text, after a line of headings. "
            "Mend it, or leave out --std_file to take them from the data."
        )
    return StandardScale(
        [0.0] * features, rows[0].tolist(), np.where(rows[1] == 0, 1.0, rows[1]).tolist(), []
    )


def _spark_rows(path: str) -> list[np.ndarray]:
    rows = []
    with storage.open_text(path) as text:
        for number, line in enumerate(text, start=1):
            # A spreadsheet may quote its cells, and pad lines with commas.
            if number > 1 and (filled := line.strip().rstrip(",")):
                texts = [cell.strip(' "') for cell in filled.split(",")]
                rows.append(_numbers(texts, f"{path}, line {number}", "commas"))
    return rows


def _fields(path: str) -> Iterator[tuple[int, list[str]]]:
    """Yields each line's number and its whitespace-separated fields."""
    with storage.open_text(path, "utf-8") as text:
        for number, line in enumerate(text, start=1):
            try:
                line.encode()
            except UnicodeError:
                raise DetextError(f"{path}, line {number} is not UTF-8 text. Save it as UTF-8.") from None
            yield number, _ASCII_SPACE.split(line.strip(" \t\n\r\f\v"))


def _is_number(text: str) -> bool:
    return re.fullmatch(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?", text) is not None


def _numbers(texts: list[str], where: str, separators: str) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            values = np.array(texts, np.float32)
        if np.isfinite(values).all():
            return values
    except ValueError:
        pass
    raise DetextError(f"{where} needs finite numbers between {separators}, and has {brief(texts)}.")


class _NumberType:
    """A stand-in for numpy.dtype, whose pickled state could make raw bytes count as pointers to objects."""

    def __init__(self, code: str, *flags: Any) -> None:
        self.dtype = np.dtype(code)
        if self.dtype.kind not in "fiub":
            raise pickle.UnpicklingError(f"it holds values of type {code}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """A stand-in for numpy.ndarray that takes nothing from the pickle but a shape and numbers."""

    def __init__(self, *ignored: Any) -> None:
        self._array = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, kind, is_fortran, data = state[-4:]
        self._array = _from_buffer(data, kind, shape, "F" if is_fortran else "C")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._array, dtype)


def _from_buffer(data: bytes | str, kind: _NumberType, shape: tuple[int, ...], order: Any) -> np.ndarray:
    content = data.encode("latin1") if isinstance(data, str) else data  # Python 2 stored bytes as text.
    return np.frombuffer(content, np.dtype(kind.dtype.str)).reshape(shape, order=order)


_NUMPY_STAND_INS: dict[str, Callable[..., Any]] = {
    "dtype": _NumberType,
    "ndarray": _Array,
    "_reconstruct": _Array,
    "_frombuffer": _from_buffer,
    "scalar": lambda kind, data: _from_buffer(data, kind, (), "C").item(),
}


class _ArraysOnly(pickle.Unpickler):
    """An unpickler that admits only NumPy arrays and plain numbers, so that a pickle cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):  # How pickle protocols 0 to 2 store bytes.
            return lambda text, encoding: text.encode("latin1")
        if module.partition(".")[0] == "numpy" and name in _NUMPY_STAND_INS:
            # Wrapped, because a pickle can set attributes on what it is given.
            return lambda *parts: _NUMPY_STAND_INS[name](*parts)
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only arrays are admitted")
