"""What makes two queries the same, and the words of each list's."""

import itertools
import sys
from collections.abc import Sequence

from detext.data.lists import Lists
from detext.features.term_counts import texts_of
from detext.features.words import Words, splitter_of, words_of
from detext.spec.characters import packaged_characters
from detext.spec.model_spec import Analyzer
from detext.spec.schema import Schema


def query_keys(texts: Sequence[bytes], words: Words | None = None) -> list[str]:
    """Returns each query's distinct words, whatever their order, case, accents, punctuation and spacing.

    A model that has learned one such spelling knows them all. The history hashes the same words.
    `words` are those of the texts, if they have been split already.
    """
    return [
        " ".join(sorted(set(own)) or text.decode().split())
        for own, text in zip(plain_texts(texts) if words is None else _spelled_out(words), texts, strict=True)
    ]


def plain_texts(texts: Sequence[bytes]) -> list[list[str]]:
    """Returns the words of each UTF-8 text as a new model has them, folded and without punctuation."""
    return _spelled_out(splitter_of(Analyzer(), packaged_characters())(texts))


def _spelled_out(words: Words) -> list[list[str]]:
    words = words.without_punctuation()
    folded = list(map(words.folded.__getitem__, words.texts.values.tolist()))
    return [folded[start:end] for start, end in itertools.pairwise(words.texts.splits.tolist())]


def query_words(lists: Lists, schema: Schema, analyzer: Analyzer) -> Words:
    """Returns the words of each list's query, which is the last of its texts."""
    texts = texts_of(lists.queries, len(schema.list_text), lists.query_rows)[-1]
    return words_of(lists.queries, schema.list_text, analyzer).first(sys.maxsize, texts)
