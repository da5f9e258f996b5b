"""The errors that a caller of the server is meant to read."""

import re

from detext.errors import DetextError

_LONGEST = 600  # A message may quote the name of a field, which may be as long as the body.
# The library words its errors for someone who has Python, files and flags. A caller has only JSON.
_REWORDINGS = [
    (r"^rank\(\)[:,] ", ""),
    (r"(?<=[.?]) [^.?]*(--[a-z]|column flags)[^.]*\.$", ""),
    (r"only rank\(\) takes a sparse column in this form", "this form is only for ranking"),
    (r"^this model has no list column", "This model reads no field"),
    (r" It reads \[\] once a list\.", " Remove it."),
    (r"\ba dict\b", "an object"),
    (r"\bNone\b", "null"),
]


class Refusal(Exception):
    """A request that gets no answer. The message names the field, and says what to do."""

    def __init__(self, message: str, status: int = 422) -> None:
        super().__init__(message if len(message) <= _LONGEST else f"{message[:_LONGEST]}...")
        self.status = status

    @classmethod
    def of(cls, error: DetextError) -> "Refusal":
        """Returns the refusal for the library's error about a request's values."""
        message = str(error)[: 2 * _LONGEST]
        for pattern, replacement in _REWORDINGS:
            message = re.sub(pattern, replacement, message)
        return cls(message)
