"""Gathers statistics of the training data: counts of words and ids, and a sample of the dense features."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from detext.args.column_roles import CATEGORY_KINDS
from detext.data.lists import Lists
from detext.data.packed import distinct
from detext.data.table import Table
from detext.features.ids import ids_of
from detext.features.term_counts import Copies, add_counts, commonest, document_frequencies, folded_terms
from detext.features.words import Words, fold, words_of
from detext.spec.model_spec import Analyzer
from detext.spec.schema import Schema

_MOST_DENSE_VALUES = 10_000_000
_COMMON_SHARE, _MOST_COMMON = 0.01, 64
# Rarer words and ids share the rows for unknown ones, so that training teaches those rows too.
FEWEST_TEXTS = 2


@dataclass
class Counts:
    """The number of texts in which each word and id occurs, and a sample of the dense features.

    A document that is in many lists counts for its words only FEWEST_TEXTS times.
    """

    words: Counter[str] = field(default_factory=Counter)  # Folded.
    marked: Counter[str] = field(default_factory=Counter)  # The spellings that differ from their folded form.
    by_id_column: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    rows: Counter[str] = field(default_factory=Counter)  # The values that each id column had.
    dense: list[np.ndarray] = field(default_factory=list)  # Each is float64 [documents, features].

    @property
    def ids(self) -> Counter[str]:
        ids = Counter[str]()
        for counts in self.by_id_column.values():
            ids.update(counts)
        return ids

    def common_categories(self, schema: Schema) -> dict[str, list[str]]:
        """Returns each column's categories that at least 1% of its rows have, up to 64 in all."""
        fewest = {name: max(FEWEST_TEXTS, _COMMON_SHARE * rows) for name, rows in self.rows.items()}
        shares = sorted(
            (-count / self.rows[name], name, category)
            for name in schema.of_kinds(*CATEGORY_KINDS)
            for category, count in self.by_id_column[name].items()
            if count >= fewest[name]
        )
        categories = defaultdict(list)
        for _, name, category in shares[:_MOST_COMMON]:
            categories[name].append(category)
        return dict(categories)

    def tokens(self) -> Counter[str]:
        """Returns the counts of the words that deserve an embedding each.

        The folded form stands for a word's commonest spelling, so it is trained even if no text has it. The
        other spellings may be other words, as bán is beside bàn, and are tokens of their own.
        """
        spellings = commonest(self.marked, len(self.marked))
        folded = list(map(fold, spellings))
        unmarked, tokens = self.words.copy(), self.words.copy()
        for word, count in zip(folded, spellings.values(), strict=True):
            unmarked[word] -= count
        taken: set[str] = set()
        for word, (spelling, count) in zip(folded, spellings.items(), strict=True):
            if unmarked[word] > 0 or word in taken:
                tokens[spelling] += count
            taken.add(word)
        return tokens


def count(chunks: Iterable[Lists], schema: Schema, analyzer: Analyzer) -> Counts:
    """Returns the `Counts` of lists without padding. Rows that no list has do not count."""
    counts, copies = Counts(), Copies(schema.doc_text, FEWEST_TEXTS)
    for lists in chunks:
        _add_dense(counts, lists, schema)
        for name in dict.fromkeys(schema.ids):
            _add_ids(counts, *lists.rows_of(name), name, schema)
        queries, documents, document_rows = lists.queries, lists.documents, lists.document_rows.values
        if schema.list_text:  # Each of these columns counts as a text of its own.
            times = np.tile(np.bincount(lists.query_rows, minlength=queries.size), len(schema.list_text))
            _add_words(counts, words_of(queries, schema.list_text, analyzer), times, 1)
        if schema.doc_text:  # They are the first of the matched columns, which the signals split anyway.
            words = words_of(documents, schema.matched, analyzer)
            _add_words(counts, words, copies.counted(documents, document_rows), len(schema.doc_text))
    return counts


def _add_dense(counts: Counts, lists: Lists, schema: Schema) -> None:
    """Adds the dense features of all the documents or, if there is no room for those, of random ones."""
    room = _MOST_DENSE_VALUES - sum(sample.size for sample in counts.dense)
    values = lists.size * sum(schema.dense.values())
    if room > 0:
        is_kept = np.random.default_rng(0).random(lists.size) * values < room
        counts.dense.append(lists.where(is_kept).dense(schema))


def _add_ids(counts: Counts, table: Table, rows: np.ndarray, column: str, schema: Schema) -> None:
    """Counts each id once for each of the `rows` that has it."""
    ids = ids_of(table, column, schema.kinds.get(column), True)
    terms, numbers = distinct(ids.canonical)
    times = np.bincount(rows, minlength=table.size)
    frequencies = document_frequencies(ids.each(numbers), len(terms), times)
    add_counts(counts.by_id_column[column], terms, frequencies[-1])
    counts.rows[column] += len(rows)


def _add_words(counts: Counts, words: Words, times: np.ndarray, columns: int) -> None:
    """Counts each word so many `times` [n] for each row that has it in any of the first columns."""
    terms, texts = folded_terms(words)
    add_counts(counts.words, terms, document_frequencies(texts, len(terms), times, columns)[-1])
    spellings = document_frequencies(words.texts, len(words.spelled), times, columns)[-1]
    add_counts(counts.marked, words.spelled, spellings * (words.keys[0] != words.keys[1]))
