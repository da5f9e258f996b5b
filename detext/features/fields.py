"""Turns text and id columns into what the network embeds: token ids, and rows of the id table.

In the shapes, a batch has L lists and N documents, and n is either number.
"""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detext.data.lists import Lists
from detext.data.packed import Packed, distinct, splits_of
from detext.data.table import Table, taken
from detext.features.ids import IdLookup, ids_of
from detext.features.normalizing import readable_end
from detext.features.subwords import Subwords, pairs
from detext.features.words import WordLookup, WordSplitter
from detext.spec.characters import Characters
from detext.spec.model_spec import ModelSpec, markers, prefixes, token_limits

# A cross-encoder's keys in Fields.tokens. PAIR holds the query and the document as one text, and
# PAIR_SIDES each token's type: 0 in the query, 1 in the document.
PAIR, PAIR_SIDES = "<pair>", "<sides>"


class Fields(NamedTuple):
    """A batch's tokenized texts and ids, all as int32. A text that recurs in its column is kept once."""

    tokens: dict[str, Packed]  # Text column, or PAIR → the token ids of its distinct texts.
    places: dict[str, np.ndarray]  # The same keys → [n]: the index of each row's distinct text.
    ids: dict[str, Packed]  # Id column → n sequences: the rows of its ids in the embedding table.


class FieldReader:
    """A model's tokenizer and its table of ids.

    Words and ids are looked up once for each table. Subwords are split in each batch, since the
    transformer that reads them takes far longer.
    """

    def __init__(self, spec: ModelSpec, splitter: WordSplitter, characters: Characters) -> None:
        args, known = spec.network, spec.vocabularies
        tokens, tokenizer = known.tokens, known.tokenizer
        self._args, self._schema, self._splitter = args, spec.schema, splitter
        self._prefixes, self._keeps_end = prefixes(spec), spec.keeps_end
        self._limits = token_limits(spec) if tokens else {}
        self._subwords = Subwords(tokens, tokenizer, characters) if tokenizer else None
        self._template = tokenizer.template(tokens) if tokenizer else []
        self._words = WordLookup([] if tokenizer else tokens)
        self._respells = spec.feature_version > 1
        self._ids = IdLookup(known.ids, args.UNK_FOR_ID_FTR, self._respells) if known.ids else None
        special = tokenizer.options if tokenizer else {"start": args.CLS, "end": args.SEP}
        self._ends = [tokens.index(special[key]) for key in ("start", "end") if tokens]

    def analyze(self, documents: Table) -> None:
        self.of_rows(documents, np.arange(min(documents.size, 1)), self._schema.doc_strings)

    def __call__(self, lists: Lists, columns: Sequence[str]) -> Fields:
        of_queries = [name for name in columns if name in self._schema.list_strings]
        of_documents = [name for name in columns if name not in of_queries]
        sides = [
            self.of_rows(lists.queries, lists.query_rows, of_queries),
            self.of_rows(lists.documents, lists.document_rows.values, of_documents),
        ]
        if self._args.bert_mode == "cross" and self._limits.keys() & columns:
            sides.append(self._pairs(lists))
        return Fields(*(functools.reduce(operator.or_, parts) for parts in zip(*sides, strict=True)))

    def of_rows(self, table: Table, rows: np.ndarray, columns: Sequence[str]) -> Fields:
        """Returns the fields of some rows of either table. A cross-encoder has no tokens for one alone."""
        fields = Fields({}, {}, {})
        for name in dict.fromkeys(columns):
            if name in self._limits and self._args.bert_mode != "cross":
                fields.tokens[name], fields.places[name] = self._tokens(table, rows, name)
            if self._ids and name in self._schema.ids:
                fields.ids[name] = self._id_rows(table, name, self._ids).take(rows)
        return fields

    def _id_rows(self, table: Table, column: str, lookup: IdLookup) -> Packed:
        kind = self._schema.kinds.get(column)
        return table.cached(column, lambda: lookup(ids_of(table, column, kind, self._respells)), lookup)

    def _tokens(self, table: Table, rows: np.ndarray, column: str) -> tuple[Packed, np.ndarray]:
        """Returns the distinct texts' tokens, cut to fit and between their markers, and each row's text."""
        count = markers(self._args)
        limit = self._limits[column] - 2 * count
        texts, places = distinct(taken(table.strings[column], rows).to_pylist())
        if self._subwords:
            ids = self._subwords(self._prefixed(texts, column))
            ids = ids.last(limit) if self._keeps_end else ids.take(np.arange(len(texts)), limit)
        else:
            columns = self._schema.matched if column in self._schema.doc_text else self._schema.list_text
            words, own = self._splitter.of_table(table, columns), np.empty(len(texts), np.int64)
            own[places] = rows + columns.index(column) * table.size
            ids = words.first(limit, own).each(table.cached(tuple(columns), lambda: self._words(words), self))
        splits = splits_of(ids.lengths + 2 * count)
        marked = np.full(splits[-1], self._ends[1], np.int32)
        marked[splits[:-1, None] + np.arange(count)] = self._ends[0]
        marked[np.arange(len(ids.values)) + (2 * ids.rows + 1) * count] = ids.values
        return Packed(marked, splits), places.astype(np.int32)

    def _pairs(self, lists: Lists) -> Fields:
        """Returns a cross-encoder's input, with each distinct pair once."""
        assert self._subwords
        of_query, texts, fields = self._schema.query_side, list[str](), []
        for name in of_query + self._schema.doc_text:
            column = lists.list_column(name) if name in of_query else lists.column(name)
            own, places = distinct(column.to_pylist())
            fields.append((len(texts) + (places[lists.owners] if name in of_query else places)).tolist())
            texts += self._prefixed(own, name)
        chosen, places = distinct(zip(*fields, strict=True))
        ids, sides = pairs(
            self._subwords(texts),
            np.fromiter(itertools.chain.from_iterable(chosen), np.int64).reshape(-1, len(fields)),
            len(of_query),
            self._template,
            self._args.max_len,
            self._keeps_end,
        )
        return Fields({PAIR: ids, PAIR_SIDES: sides}, {PAIR: places.astype(np.int32)}, {})

    def _prefixed(self, texts: list[bytes], column: str) -> list[str]:
        prefixed = [self._prefixes.get(column, "") + text.decode() for text in texts]
        return list(map(readable_end, prefixed)) if self._keeps_end else prefixed
