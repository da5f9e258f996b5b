"""Tells a file's format from its first bytes."""

from collections.abc import Iterator

from detext import storage
from detext.errors import DetextError
from detext.ingest.formats import delimited
from detext.ingest.formats.block import Block
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import Row
from detext.registry import FORMATS

_HEAD_BYTES = 1 << 14
_REFUSED = {
    b"Obj\x01": "Avro. Save it as Parquet",
    b"ORC": "ORC. Save it as Parquet",
    b"ARROW1": "an Arrow file. Save it as Parquet",
    b"\xd0\xcf\x11\xe0": "an old or locked Excel file. Save it as .xlsx or CSV",
    b"version https://git-lfs": "a Git LFS pointer, without its content. Run git lfs pull",
}


def format_of(path: str, given: str | None = None) -> str | None:
    """Returns the file's format as a key of FORMATS, detected unless it is `given`; None if it is empty."""
    with storage.open_read(path) as stream, storage.decompressed(stream, path) as content:
        head = content.read(_HEAD_BYTES)
    if not head or given:
        return given if head else None
    for magic, problem in _REFUSED.items():
        if head.startswith(magic) and (magic != b"ORC" or b"\0" in head):
            raise DetextError(f"{path} is {problem}.")
    for name, candidate in FORMATS.items():
        if candidate.recognises(head):
            return name
    # A TFRecord starts with a length, whose upper bytes are zero and whose lower ones may be anything.
    damaged = ", or its record 1 is damaged" if head[4:8] == bytes(4) else ""
    raise DetextError(f"{path} is not in a known format{damaged}. If it is text, save it as UTF-8.")


def read_table(path: str, context: ReadContext) -> Iterator[Block | Row]:
    """Reads a catalogue or a file of queries: any table with a header, or keys and texts without one."""
    kind = format_of(path)
    if kind in ("csv", "qrels", "run", "svmlight") and (blocks := delimited.keyed_texts(path, context)):
        return blocks
    return FORMATS[kind].read(path, context) if kind else iter(())
