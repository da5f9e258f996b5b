"""Decides whether the comments of SVMlight files start with the documents' keys, as `# 7555 rambo` does.

A comment may hold anything, so only all the lines together can tell. One answer holds for a whole input,
because a position that stood among keys would pass for one.
"""

import array
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from detext.ingest.formats import svmlight
from detext.ingest.formats.read_context import ReadContext
from detext.ingest.formats.row import LOOK_AHEAD

_MOST_REPEATS = 0.1  # The share of lines that may give a document again.


class _Comment(NamedTuple):
    path: str
    number: int
    owner: Any  # What the lines of one list have in common.
    word: str | None
    text: str


def tell_documents_apart(paths: list[str], context: ReadContext) -> bool:
    """Whether each comment's first word tells its document from the others of its list.

    A few lines may repeat a whole comment: they give one document twice. Where words that mostly are keys
    go unused, a warning says why.
    """
    first = itertools.islice(_comments(paths, context), LOOK_AHEAD)
    if all(one.word is None or svmlight.named_key(one.text) for one in first):
        return False
    hashes, gaps, has_digits = array.array("q"), 0, True
    for one in _comments(paths, context):
        hashes.extend((hash(one.owner), hash((one.owner, one.word)), hash((one.owner, one.word, one.text))))
        gaps += one.word is None
        has_digits = has_digits and any(map(str.isdigit, one.word or ""))
    owners, words, texts = np.frombuffer(hashes, np.int64).reshape(-1, 3).T
    is_new = np.zeros(len(words), bool)  # Whether the line is the first of its list with its word.
    is_new[np.unique(words, return_index=True)[1]] = True
    sizes, keys = (np.unique(column, return_counts=True)[1] for column in (owners, owners[is_new]))
    if sizes.max() == 1:  # In lists of one, a query's word is as distinct as a key.
        return has_digits
    repeats_are_whole = keys.sum() == len(np.unique(texts)) and is_new.mean() >= 1 - _MOST_REPEATS
    if not gaps and repeats_are_whole and (keys[sizes > 1] > 1).all():
        return True
    if keys.max() > 1 and is_new.sum() > len(words) / 2 > gaps:
        context.warn(f"{_why_not(paths, context, is_new)}, so comments are not read as the documents' keys.")
    return False


def _why_not(paths: list[str], context: ReadContext, is_new: np.ndarray) -> str:
    """Describes the first line without a word of its own."""
    one = next(
        one for one, new in zip(_comments(paths, context), is_new, strict=True) if not (new and one.word)
    )
    problem = f"{one.word!r} starts another comment in its list" if one.word else "it has no comment"
    return f"{one.path}, line {one.number}: {problem}"


def _comments(paths: list[str], context: ReadContext) -> Iterator[_Comment]:
    """Yields each line's comment. A line that is cut short, and so is a bad row, does not count."""
    for path in paths:
        sizes = svmlight.list_sizes(path, context) or []
        groups = ((path, group) for group, size in enumerate(sizes) for _ in range(size))
        for number, content, comment in svmlight.data_lines(path, context):
            label, uid, pairs = svmlight.parts_of(content)
            owner = next(groups, None) or uid or (path, number, None)
            word = svmlight.named_key(comment) or svmlight.first_word(comment)
            if word or svmlight.is_well_formed(label, pairs):
                yield _Comment(path, number, owner, word, " ".join(comment.split()))
