"""Compression and text encodings, recognised by content."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, TextIO

from detext.errors import DetextError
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
_ENCODINGS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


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


def decoded(head: bytes) -> str:
    """Decodes a file's first bytes, well enough to tell its format."""
    return head.decode(_encoding_of(head, ""), errors="replace").replace("\r\n", "\n").replace("\r", "\n")


@contextlib.contextmanager
def open_text(path: str, encoding: str = "", newline: str | None = None) -> Iterator[TextIO]:
    """Opens a text file in the encoding of its byte-order mark, else in `encoding`, else in UTF-8.

    A byte that is invalid in that encoding becomes a lone surrogate.
    """
    with open_read(path) as stream, decompressed(stream, path) as content:
        encoding = _encoding_of(content.peek(4), encoding)
        try:
            yield io.TextIOWrapper(content, encoding, errors="surrogateescape", newline=newline)
        except UnicodeDecodeError as error:
            raise DetextError(f"{path} is not valid {encoding}. Save it again as UTF-8.") from error


def _encoding_of(head: bytes, given: str) -> str:
    unmarked = {(True, False, True, False): "utf-16-le", (False, True, False, True): "utf-16-be"}
    marked = next((name for mark, name in _ENCODINGS.items() if head.startswith(mark)), None)
    return marked or given or unmarked.get(tuple(map(bool, head[:4])), "utf-8-sig")  # type: ignore[arg-type]
