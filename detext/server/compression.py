"""Inflates a request's body."""

import zlib

from detext.errors import brief
from detext.server.refusals import Refusal

_GZIP_START = b"\x1f\x8b"  # No JSON starts so, and a client may have left the header out.
_GZIP_OR_ZLIB = zlib.MAX_WBITS + 32
_MOST_MEMBERS = 100  # gzip's files may be joined. Each costs a copy of the rest.


def is_compressed(encoding: str, body: bytearray) -> bool:
    """Whether a body with this Content-Encoding is to be inflated. It refuses what cannot be."""
    if (name := encoding.lower()) not in ("", "identity", "gzip", "x-gzip", "deflate"):
        raise Refusal(f"Content-Encoding is {brief(encoding)}. Send the body plain, or as gzip.", 415)
    return name not in ("", "identity") or body.startswith(_GZIP_START)


def inflated(body: bytes | bytearray, most: int) -> bytes:
    """Returns what the body holds. If that is over `most` bytes, it stops one byte later."""
    plain = b""
    for _ in range(_MOST_MEMBERS):
        member = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            plain += member.decompress(body, most + 1 - len(plain))
        except zlib.error:
            break
        body = member.unused_data
        if len(plain) > most or (member.eof and not body):
            return plain
    raise Refusal("The body is not whole gzip. Compress it anew, or leave Content-Encoding out.", 400)
