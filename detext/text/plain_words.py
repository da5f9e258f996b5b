"""Splits text into words in plain Python, for BM25. A model's own tokenizer runs in the graph."""

import re

# Scripts that put no space between words count each character as one.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")


def plain_words(text: bytes) -> list[str]:
    """Returns the case-folded words of UTF-8 text, without punctuation."""
    return _WORD.findall(text.decode().casefold())
