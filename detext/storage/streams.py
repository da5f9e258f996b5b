"""Compression and text encodings, recognised by content."""

import bz2
import codecs
import contextlib
import functools
import gzip
import io
import itertools
import lzma
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, TextIO

from detext.console import log
from detext.errors import DetextError, brief
from detext.storage.files import explained, open_read
from detext.storage.urls import is_remote


def _open_zstandard(stream: BinaryIO) -> Any:
    import pyarrow as pa  # Slow to import, and --help comes through here.

    return pa.CompressedInputStream(stream, "zstd")


_DECOMPRESSORS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": _open_zstandard,
}
# Unicode's encodings, and those in which Excel saves. Further Latin ones would be taken for Windows-1252.
_MARKED = ("utf-8-sig", "utf-16", "utf-32")
_UNMARKED = (
    *("ascii", "utf-8", "utf-16-le", "utf-16-be", "cp1252"),
    *("cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "cp949", "gb18030", "big5hkscs"),
)
_PIECE_BYTES = 16 << 10
_REMEDY = "If that is wrong, name its --encoding."


@contextlib.contextmanager
def decompressed(stream: BinaryIO, path: str) -> Iterator[io.BufferedReader]:
    """Yields the content of `stream`, decompressed if it is compressed, as a stream that has `peek`."""
    content: Any = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
    try:
        head = content.peek(8)
        for magic, decompressor in _DECOMPRESSORS.items():
            if head.startswith(magic):
                content = io.BufferedReader(decompressor(content))
        yield content
    except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        # gzip and bz2 report damage as an OSError, but without the number that the system would give.
        if getattr(error, "errno", None):
            raise DetextError(f"Cannot read {path}: {error}. Mend that and try again.") from error
        raise DetextError(f"{path} is cut short or damaged ({error}). Copy or write it again.") from error


@contextlib.contextmanager
def open_seekable(path: str) -> Iterator[BinaryIO]:
    """Opens a file for a format that is read from its end. Remote or compressed content is copied to disk."""
    with open_read(path) as stream, decompressed(stream, path) as content:
        if content is stream and not is_remote(path):
            yield stream
            return
        with tempfile.TemporaryFile() as copy:
            with explained("copy", path):
                shutil.copyfileobj(content, copy)
            copy.seek(0)
            yield copy


@functools.lru_cache(1)
def decoded(head: bytes) -> str:
    """Decodes a file's first bytes, well enough to tell its format."""
    text = head.decode("ascii" if _is_ascii(head) else _encoding_of(head), "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextlib.contextmanager
def open_text(
    path: str, encoding: str = "", newline: str | None = None, warn: Callable[[str], None] = log.warning
) -> Iterator[TextIO]:
    """Opens a text file in the encoding of its byte-order mark, else in `encoding`, else in a detected one.

    A byte that is invalid in that encoding becomes a lone surrogate.
    """
    with open_read(path) as stream, decompressed(stream, path) as content:
        pieces = _as_utf8(iter(lambda: content.read(_PIECE_BYTES), b""), encoding, path, warn)
        yield io.TextIOWrapper(io.BufferedReader(_Joined(pieces)), "utf-8", "surrogateescape", newline)


def _as_utf8(pieces: Iterator[bytes], given: str, path: str, warn: Callable[[str], None]) -> Iterator[bytes]:
    """Yields the pieces in UTF-8. ASCII shows no encoding, so detection waits for the first other byte."""
    while (sample := next(pieces, b"")) and not given and _is_ascii(sample):
        yield sample
    if not sample:
        return
    sample += next(pieces, b"")  # The first piece may end within that character.
    detected = _encoding_of(sample)
    encoding = given if given and detected not in _MARKED else detected
    if not (given or encoding.startswith("utf")):
        words = re.findall(r"\w{0,20}[^\0-\x7f]\w{0,20}", sample.decode(encoding, "replace"))
        warn(f"{path} is not UTF-8, and is read as {encoding}, which gives {brief(words[:3])}. {_REMEDY}")
    pieces = itertools.chain([sample], pieces)
    if encoding != "utf-8":
        texts = codecs.iterdecode(pieces, encoding, "surrogateescape")
        pieces = (text.encode(errors="surrogateescape") for text in texts)
    try:
        yield from pieces
    except UnicodeError as error:
        raise DetextError(f"{path} is not valid {encoding}. Save it again as UTF-8.") from error


def _is_ascii(content: bytes) -> bool:
    return content.isascii() and b"\0" not in content  # UTF-16 writes a zero beside each ASCII letter.


def _encoding_of(sample: bytes) -> str:
    import chardet  # Slow to import, and --help comes through here.

    name = chardet.detect(sample, include_encodings=_MARKED + _UNMARKED, compat_names=False)["encoding"]
    return name if name and name != "ascii" else "utf-8"


class _Joined(io.RawIOBase):
    """A stream of the bytes of pieces, none of which is empty."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._piece = pieces, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (size := self._piece.readinto(buffer)):
            self._piece = io.BytesIO(next(self._pieces, b""))
        return size or self._piece.readinto(buffer)
