"""Turns raw inputs into token ids, id rows, signals and scaled numbers, as `pipeline.featurizer` does.

In the shapes, a batch has B lists and N documents.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from detext.features import numbers
from detext.features.history import HistorySignals
from detext.features.ids import IdLookup, Ids, category_marks
from detext.features.inputs import Inputs
from detext.features.lexical import Lexical
from detext.features.packed import Packed, distinct, splits_of
from detext.features.subwords import Subwords, pairs
from detext.features.words import WordLookup, Words, WordSplitter
from detext.spec.characters import Characters
from detext.spec.model_spec import Analyzer, ModelSpec, asking, markers, prefixes, uses_lexical
from detext.spec.signals import LEXICAL_WORDS, mentionable_columns


class Tokens(NamedTuple):
    """The token ids of a column's distinct texts, or of a cross-encoder's distinct pairs."""

    ids: Packed
    places: np.ndarray  # [B] or [N]: the index of each row's own among them.
    sides: Packed | None = None  # The type of each token of a pair.


class Featurizer:
    """A model's tokenizer and tables. Threads may share it."""

    def __init__(self, spec: ModelSpec, characters: Characters) -> None:
        args, schema, known = spec.network, spec.schema, spec.vocabularies
        tokens, tokenizer = known.tokens, known.tokenizer
        self.args, self.schema, self.categories, self.prefixes = (
            args,
            schema,
            known.categories,
            prefixes(spec),
        )
        self.respells = spec.feature_version > 1
        self.split = WordSplitter(Analyzer.of(args, spec.feature_version), characters)
        self.subwords = Subwords(tokens, tokenizer, characters) if tokenizer else None
        self.template = tokenizer.template(tokens) if tokenizer else []
        self.words = WordLookup([] if tokenizer else tokens)
        self.ids = IdLookup(known.ids, args.UNK_FOR_ID_FTR, self.respells) if known.ids else None
        is_lexical = uses_lexical(args, schema)
        self.lexical = Lexical(known, schema.matched, spec.feature_version) if is_lexical else None
        self.history = HistorySignals(spec.history) if spec.history else None
        self.scaled = numbers.DenseScaler(spec.dense_scale)
        special = tokenizer.options if tokenizer else {"start": args.CLS, "end": args.SEP}
        self.ends = [tokens.index(special[key]) for key in ("start", "end") if tokens]


class Features:
    """The features of one batch. Its `strings` may be only the documents'. Shared steps are done once."""

    def __init__(self, model: Featurizer, strings: Mapping[str, Sequence[bytes]]) -> None:
        self._model, self._strings, self._schema = model, strings, model.schema
        self._texts: list[str] = []  # The distinct texts of one column after another.
        self._spans: dict[str, np.ndarray] = {}  # Column → the indices of its own among them.
        self._places: dict[str, np.ndarray] = {}  # Column → each row's index among the column's own.
        self._ids: dict[str, Ids] = {}
        matched = self._schema.matched if model.lexical else []
        for name in filter(strings.__contains__, dict.fromkeys(self._schema.text + matched)):
            found, self._places[name] = distinct(strings[name])
            self._spans[name] = len(self._texts) + np.arange(len(found))
            self._texts += map(bytes.decode, found)

    def tokens(self, column: str) -> Tokens:
        """Returns a text column's tokens, cut to fit max_len, between their start and end tokens."""
        model, count = self._model, markers(self._model.args)
        limit = model.args.max_len - 2 * count
        if model.subwords:
            ids = model.subwords(self._prefixed(column)).take(np.arange(len(self._spans[column])), limit)
        else:
            ids = model.words(self._words.first(limit, self._spans[column]))
        marked = Packed(
            np.full(len(ids.values) + 2 * count * len(ids), model.ends[1]), splits_of(ids.lengths + 2 * count)
        )
        marked.values[marked.splits[:-1, None] + np.arange(count)] = model.ends[0]
        marked.values[np.arange(len(ids.values)) + (2 * ids.rows + 1) * count] = ids.values
        return Tokens(marked, self._places[column])

    def pairs(self, lists: np.ndarray) -> Tokens:
        """Returns a cross-encoder's input for each document. `lists` [N] is its list."""
        model, schema = self._model, self._schema
        assert model.subwords
        tokens = model.subwords(
            [text for name in dict.fromkeys(schema.text) for text in self._prefixed(name)]
        )
        fields = np.concatenate([self._indices(asking(schema))[:, lists], self._indices(schema.doc_text)])
        chosen, places = distinct(map(tuple, fields.T.tolist()))
        ids, sides = pairs(tokens, np.array(chosen), len(asking(schema)), model.template, model.args.max_len)
        return Tokens(ids, places, sides)

    def id_rows(self, column: str) -> Packed:
        """Returns the rows of an id column's ids in the embedding table."""
        assert self._model.ids
        return self._model.ids(self._ids_of(column))

    def signals(self, inputs: Inputs) -> np.ndarray:
        """Returns the match signals, the common categories and the relations of numbers, [N, signals]."""
        model, schema, lists = self._model, self._schema, inputs.lists
        found, history = [np.zeros((len(lists), 0), np.float32)], []
        if model.lexical:
            words = self._words.first(LEXICAL_WORDS) if model.args.max_len > LEXICAL_WORDS else self._words
            asked, read = self._indices(schema.list_text), self._indices(schema.matched)
            found.append(model.lexical(words, asked, read, lists))
            if mentionable_columns(schema):
                found.append(numbers.mentions(words, asked[-1], lists, inputs.dense, schema))
            if model.history:
                history.append(model.history(words, asked[-1, lists], read[0]))
        for name, common in model.categories.items():
            marks = category_marks(self._ids_of(name), common)
            found.append(marks[lists] if name in schema.user_ids else marks)
        return np.concatenate(found + numbers.relations(inputs.dense, schema) + history, 1)

    @functools.cached_property
    def _words(self) -> Words:
        return self._model.split(self._texts, max(self._model.args.max_len, LEXICAL_WORDS))

    def _indices(self, columns: list[str]) -> np.ndarray:
        """Returns each row's index among all the texts, [columns, B or N]."""
        return np.stack([self._spans[name][self._places[name]] for name in columns])

    def _prefixed(self, column: str) -> list[str]:
        prefix = self._model.prefixes.get(column, "")
        return [prefix + self._texts[index] for index in self._spans[column].tolist()]

    def _ids_of(self, column: str) -> Ids:
        if column not in self._ids:
            self._ids[column] = Ids.of(
                list(self._strings[column]), self._schema.kinds.get(column), self._model.respells
            )
        return self._ids[column]
