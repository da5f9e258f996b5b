"""Which signals a model has, in which order, and the constants in their formulas.

`features` computes them, and `export.saved_model.featurizer` does so again in the graph.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from detext.args.column_roles import DATE, NUMBER, VECTOR
from detext.spec.model_spec import ModelSpec, uses_lexical
from detext.spec.schema import Schema
from detext.spec.vocabularies import Corpus

# Where an `Analyzer` does not read all of a text:
LEXICAL_WORDS = 1024  # This many words of it are matched.
MENTIONING_WORDS = 32  # This many of a query may name a document's number.

HISTORY_WORDS = 64  # So many of a query count for the history, and so many of a text name its document.
HISTORY_SIGNALS = 4

HASHES = 1 << 40  # Terms are numbers below this.
TRIGRAM_HASHES = 1_000_000_000_039  # A prime below HASHES, and far from any power of two.
RUN_FACTOR = 1_000_003  # The hashes of adjacent words are digits to this base.
CHARACTER_BITS = 21
STEM_CHARACTERS = 4
BM25_K1, BM25_B = 1.2, 0.75
# Every text shares some trigrams with a query and few share most, so the signal varies little. Without a
# gain, its weight would still be too small when a small data set has been learned by heart.
TRIGRAM_GAIN = 4
# IDF takes each term to be in this many more documents. A word that training never saw may be common in
# new documents on another topic, and would otherwise outweigh all the others.
_PRIOR_DOCUMENTS = 15

# The signals of one pair of fields, in the order of their columns.
_NAMES = """
    overlap idf_overlap stem_overlap bigram_overlap bm25 relative_bm25 first_match length
    exact_overlap trigram_overlap trigram_bm25
    coverage idf_coverage cosine trigram_coverage trigram_cosine phrase equal query_start query_end query_idf
"""
_COUNTS = {1: 8}  # Feature version 1 has only the first so many.
OF_QUERY_ALONE = "query_idf"  # The one signal that is the same for all the documents of a list.


def signal_names(feature_version: int) -> list[str]:
    """Returns the signals that a model has for each pair of fields."""
    return _NAMES.split()[: _COUNTS.get(feature_version)]


def signal_count(spec: ModelSpec, with_history: bool = True) -> int:
    """Returns the number of signals that the featurizer gives each document. The history's come last."""
    schema, matches = spec.schema, len(match_signals(spec))
    mentioned = len(mentionable_columns(schema)) if matches else 0
    others = sum(map(len, spec.vocabularies.categories.values())) + len(list(related_columns(schema)))
    return matches + mentioned + others + HISTORY_SIGNALS * bool(with_history and spec.history)


def match_signals(spec: ModelSpec) -> list[str]:
    """Returns the name of each of the first signals, which compare words."""
    schema, corpus = spec.schema, spec.vocabularies.corpus
    fields = len(corpus.of_fields(schema.matched)[0]) if uses_lexical(spec.network, schema) else 0
    return signal_names(spec.feature_version) * len(schema.list_text) * fields


def related_columns(schema: Schema) -> Iterator[tuple[str, str]]:
    """Yields each pair of a query's and a document's dates, and of their vectors that are equally wide."""
    for kind in (DATE, VECTOR):
        for one, other in itertools.permutations(schema.of_kinds(kind), 2):
            is_pair = one in schema.list_dense and other not in schema.list_dense
            if is_pair and schema.dense[one] == schema.dense[other]:
                yield one, other


def mentionable_columns(schema: Schema) -> list[str]:
    """Returns the documents' single numbers, which a query may name: a year, or a size."""
    numbers = schema.of_kinds(NUMBER) if schema.query else []
    return [name for name in numbers if schema.dense[name] == 1 and name not in schema.list_dense]


def dense_places(schema: Schema) -> dict[str, slice]:
    """Returns where each dense column's features lie among all."""
    ends = zip(schema.dense.items(), itertools.accumulate(schema.dense.values()), strict=True)
    return {name: slice(end - width, end) for (name, width), end in ends}


def term_statistics(
    corpus: Corpus, columns: list[str], feature_version: int
) -> tuple[dict[str, int], np.ndarray, np.ndarray]:
    """Returns the row of each of V terms, their IDFs in F fields [1 + V, F], and the mean lengths [F, 1].

    Row 0 is for unknown terms.
    """
    fields, lengths = corpus.of_fields(columns)
    rows = dict(zip(dict.fromkeys(itertools.chain(*fields)), itertools.count(1)))
    counts = np.zeros((len(rows) + 1, len(fields)))
    for field, known in enumerate(fields):
        counts[list(map(rows.__getitem__, known)), field] = list(known.values())
    prior = _PRIOR_DOCUMENTS if feature_version > 1 else 0.5
    idf = inverse_frequencies(corpus.documents, counts, prior)
    return rows, idf.astype(np.float32), np.maximum(lengths, 1.0).astype(np.float32)[:, None]


def inverse_frequencies(documents: int, counts: np.ndarray, prior: float) -> np.ndarray:
    """Returns the IDF of terms that so many of the documents have. It is BM25's if the `prior` is 0.5."""
    return np.asarray(np.log(1 + (documents - counts + 0.5) / (counts + prior)))


def trigram_number(trigram: str) -> int:
    return sum(ord(letter) << CHARACTER_BITS * place for place, letter in enumerate(reversed(trigram)))


def trigram_of(number: int) -> str:
    rest, last = divmod(number, 1 << CHARACTER_BITS)
    return "".join(map(chr, (*divmod(rest, 1 << CHARACTER_BITS), last)))
