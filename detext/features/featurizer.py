"""Turns text and id columns into words, token ids and id rows, as `pipeline.featurizer` does.

In the shapes, a column has n rows.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from detext.data.packed import Packed, distinct, splits_of
from detext.features.ids import IdLookup, Ids
from detext.features.normalizing import readable_end
from detext.features.subwords import Subwords, pairs
from detext.features.words import WordLookup, Words, WordSplitter
from detext.spec.characters import Characters
from detext.spec.model_spec import Analyzer, ModelSpec, asking, markers, prefixes, token_limits, uses_lexical
from detext.spec.signals import LEXICAL_WORDS


class Tokens(NamedTuple):
    """The token ids of a column's distinct texts, or of a cross-encoder's distinct pairs."""

    ids: Packed
    places: np.ndarray  # [n]: the index of each row's own among them.
    sides: Packed | None = None  # The type of each token of a pair.


class Featurizer:
    """A model's tokenizer and tables. Threads may share it."""

    def __init__(self, spec: ModelSpec, characters: Characters) -> None:
        args, schema, known = spec.network, spec.schema, spec.vocabularies
        tokens, tokenizer = known.tokens, known.tokenizer
        self.args, self.schema, self.prefixes = args, schema, prefixes(spec)
        self.limits, self.keeps_end = token_limits(spec), spec.keeps_end
        self.texts = list(dict.fromkeys(schema.text + schema.matched * uses_lexical(args, schema)))
        self.respells = spec.feature_version > 1
        analyzer = Analyzer.of(args, spec.feature_version)
        self.split = WordSplitter(analyzer, characters)
        matches_all = analyzer.reads_all and uses_lexical(args, schema)
        self.most_words = None if matches_all else max(args.max_len, LEXICAL_WORDS)
        self.subwords = Subwords(tokens, tokenizer, characters) if tokenizer else None
        self.template = tokenizer.template(tokens) if tokenizer else []
        self.words = WordLookup([] if tokenizer else tokens)
        self.ids = IdLookup(known.ids, args.UNK_FOR_ID_FTR, self.respells) if known.ids else None
        special = tokenizer.options if tokenizer else {"start": args.CLS, "end": args.SEP}
        self.ends = [tokens.index(special[key]) for key in ("start", "end") if tokens]


class Columns:
    """Some of a batch's columns, such as the queries' or the documents'. Each is split only once."""

    def __init__(self, model: Featurizer, strings: Mapping[str, Sequence[bytes]]) -> None:
        self._model, self._strings, self._schema = model, strings, model.schema
        self._texts: list[str] = []  # The distinct texts of one column after another.
        self._spans: dict[str, np.ndarray] = {}  # Column → the indices of its own among them.
        self._places: dict[str, np.ndarray] = {}  # Column → each row's index among the column's own.
        self._ids: dict[str, Ids] = {}
        for name in filter(strings.__contains__, model.texts):
            found, self._places[name] = distinct(strings[name])
            self._spans[name] = len(self._texts) + np.arange(len(found))
            self._texts += map(bytes.decode, found)

    @functools.cached_property
    def words(self) -> Words:
        """The words of the distinct texts."""
        return self._model.split(self._texts, self._model.most_words)

    def indices(self, columns: list[str]) -> np.ndarray:
        """Returns each row's index among the distinct texts, [columns, n]."""
        return np.stack([self._spans[name][self._places[name]] for name in columns])

    def tokens(self, column: str) -> Tokens:
        """Returns a text column's tokens, cut to fit its limit, between their start and end tokens."""
        model, own, count = self._model, self._spans[column], markers(self._model.args)
        limit = model.limits[column] - 2 * count
        if model.subwords:
            ids = model.subwords(self._prefixed(column))
            ids = ids.last(limit) if model.keeps_end else ids.take(np.arange(len(own)), limit)
        else:
            ids = model.words(self.words.first(limit, own))
        splits = splits_of(ids.lengths + 2 * count)
        marked = np.full(splits[-1], model.ends[1])
        marked[splits[:-1, None] + np.arange(count)] = model.ends[0]
        marked[np.arange(len(ids.values)) + (2 * ids.rows + 1) * count] = ids.values
        return Tokens(Packed(marked, splits), self._places[column])

    def pairs(self, lists: np.ndarray) -> Tokens:
        """Returns a cross-encoder's input for each document. `lists` [n] is its list."""
        model, schema = self._model, self._schema
        assert model.subwords
        tokens = model.subwords(
            [text for name in dict.fromkeys(schema.text) for text in self._prefixed(name)]
        )
        fields = np.concatenate([self.indices(asking(schema))[:, lists], self.indices(schema.doc_text)])
        chosen, places = distinct(map(tuple, fields.T.tolist()))
        ids, sides = pairs(
            tokens, np.array(chosen), len(asking(schema)), model.template, model.args.max_len, model.keeps_end
        )
        return Tokens(ids, places, sides)

    def ids(self, column: str) -> Ids:
        if column not in self._ids:
            kind = self._schema.kinds.get(column)
            self._ids[column] = Ids.of(self._strings[column], kind, self._model.respells)
        return self._ids[column]

    def id_rows(self, column: str) -> Packed:
        """Returns the rows of an id column's ids in the embedding table."""
        assert self._model.ids
        return self._model.ids(self.ids(column))

    def _prefixed(self, column: str) -> list[str]:
        prefix = self._model.prefixes.get(column, "")
        texts = [prefix + self._texts[index] for index in self._spans[column].tolist()]
        return list(map(readable_end, texts)) if self._model.keeps_end else texts
