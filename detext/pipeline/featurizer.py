"""Turns raw inputs into the network's features. Training and the export run the same featurizer.

In the shapes, a batch has B lists and N documents.
"""

from typing import NamedTuple

import tensorflow as tf

from detext.pipeline.batch import PAIR, PAIR_SIDES, Features, Fields, Inputs, Packed
from detext.pipeline.ids import IdLookup
from detext.pipeline.lexical import Lexical
from detext.pipeline.ragged import first, join_rows, ranges_of, repeated
from detext.pipeline.tokenizers.subwords import build_tokenizer
from detext.pipeline.tokenizers.words import WordLookup, split_words
from detext.spec.model_spec import ModelSpec, markers, normalizes_words, uses_lexical

LEXICAL_WORDS = 1024  # The `lexical` interaction reads this many words of a text, whatever max_len is.


class _Texts(NamedTuple):
    """One text column of a batch, without its duplicates."""

    distinct: tf.Tensor  # The distinct strings.
    places: tf.Tensor  # [B] or [N]: each row's index in `distinct`.
    words: tf.RaggedTensor  # The words of each distinct text; None where nothing reads words.


class Featurizer(tf.Module):
    """Turns raw strings into token ids, id rows and lexical signals. It has no weights."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        args, schema, vocabularies = spec.network, spec.schema, spec.vocabularies
        # Bypasses tf.Module's __setattr__, which would wrap the settings' lists and dicts for tracking.
        object.__setattr__(self, "_settings", (args, schema))
        tokens, tokenizer = vocabularies.tokens, vocabularies.tokenizer
        self._subwords = build_tokenizer(tokens, tokenizer) if tokenizer else None
        self._words = WordLookup(tokens) if tokens and not tokenizer else None
        self._ids = IdLookup(vocabularies.ids, args.UNK_FOR_ID_FTR) if vocabularies.ids else None
        self._lexical = Lexical(vocabularies.corpus) if uses_lexical(args, schema) else None
        if tokens:
            special = tokenizer.options if tokenizer else {"start": args.CLS, "end": args.SEP}
            self._start, self._end = tokens.index(special["start"]), tokens.index(special["end"])

    def __call__(self, inputs: Inputs) -> Features:
        texts = self._split(inputs.strings)
        fields = self._fields(texts, inputs.strings, inputs.wide.lists)
        return Features(fields, self._signals(texts, inputs.wide.lists), inputs.wide)

    def fields(self, strings: dict[str, tf.Tensor]) -> Fields:
        """Tokenizes the columns in `strings`, which may be only the query's or only the documents'."""
        return self._fields(self._split(strings), strings, None)

    def signals(self, inputs: Inputs) -> tf.Tensor:
        """Returns the exact-match signals of the `lexical` interaction, [N, signals]."""
        return self._signals(self._split(inputs.strings) if self._lexical else {}, inputs.wide.lists)

    def _split(self, strings: dict[str, tf.Tensor]) -> dict[str, _Texts]:
        """Removes the duplicates of each text column in `strings`, and splits the rest into words."""
        args, schema = self._settings
        texts = {}
        for name in filter(strings.__contains__, schema.text):
            distinct, places = tf.unique(strings[name])
            words = split_words(distinct, normalizes_words(args)) if self._words or self._lexical else None
            texts[name] = _Texts(distinct, places, words)
        return texts

    def _fields(
        self, texts: dict[str, _Texts], strings: dict[str, tf.Tensor], lists: tf.Tensor | None
    ) -> Fields:
        args, schema = self._settings
        ids = {
            name: Packed.of(self._ids(strings[name])) for name in schema.ids if self._ids and name in strings
        }
        tokens = {}
        if self._subwords:
            tokens = {name: self._subwords(field.distinct) for name, field in texts.items()}
        elif self._words:
            tokens = {name: self._words(first(field.words, args.max_len)) for name, field in texts.items()}
        places = {name: texts[name].places for name in tokens}
        if args.bert_mode == "cross":
            return Fields(*self._pairs(tokens, places, lists), ids)
        return Fields({name: self._marked(field) for name, field in tokens.items()}, places, ids)

    def _signals(self, texts: dict[str, _Texts], lists: tf.Tensor) -> tf.Tensor:
        if not self._lexical:
            return tf.zeros([tf.size(lists), 0])
        schema = self._settings[1]
        read = {
            name: Packed.of(first(one.words, LEXICAL_WORDS)).take(one.places) for name, one in texts.items()
        }
        docs = {name: read[name] for name in schema.doc_text}
        return self._lexical([read[name] for name in schema.list_text], docs, lists)

    def _marked(self, ids: tf.RaggedTensor) -> Packed:
        """Cuts each text to fit max_len, and puts it between its start and end tokens."""
        args = self._settings[0]
        start, end = (repeated(token, markers(args), ids.nrows()) for token in (self._start, self._end))
        return Packed.of(join_rows([start, first(ids, args.max_len - 2 * markers(args)), end]))

    def _pairs(
        self, tokens: dict[str, tf.RaggedTensor], places: dict[str, tf.Tensor], lists: tf.Tensor
    ) -> tuple[dict[str, Packed], dict[str, tf.Tensor]]:
        """Returns a cross-encoder's `Fields.tokens` and `Fields.places`.

        Each distinct pair becomes one text: [CLS] query, user fields [SEP] document fields [SEP].
        """
        args, schema = self._settings
        asking = [name for name in (schema.query, *schema.user_text) if name]
        chosen = [tf.gather(places[name], lists) for name in asking] + [
            places[name] for name in schema.doc_text
        ]
        chosen, pair_places = _distinct_rows(chosen)
        columns = [tokens[name] for name in asking + schema.doc_text]
        starts = [tf.gather(ids.row_starts(), rows) for ids, rows in zip(columns, chosen, strict=True)]
        lengths = [tf.gather(ids.row_lengths(), rows) for ids, rows in zip(columns, chosen, strict=True)]
        lengths = cut_longest_first(lengths, args.max_len - 3)
        fields = [ranges_of(ids.values, *span) for ids, *span in zip(columns, starts, lengths, strict=True)]
        start, end = (repeated(token, 1, tf.size(chosen[0])) for token in (self._start, self._end))
        pair = Packed.of(join_rows([start, *fields[: len(asking)], end, *fields[len(asking) :], end]))
        first_side = tf.add_n(lengths[: len(asking)]) + 2
        sides = tf.cast(pair.positions >= tf.gather(first_side, pair.rows), tf.int32)
        return {PAIR: pair, PAIR_SIDES: pair.with_values(sides)}, {PAIR: pair_places}


def _distinct_rows(columns: list[tf.Tensor]) -> tuple[list[tf.Tensor], tf.Tensor]:
    """Returns the distinct rows of index columns, each [n], and each row's index among them, as tf.unique."""
    places = columns[0]
    for column in columns[1:]:
        distinct, places = tf.unique(tf.cast(places, tf.int64) * 2**32 + tf.cast(column, tf.int64))
    firsts = tf.math.unsorted_segment_min(tf.range(tf.size(places)), places, tf.size(distinct))
    return [tf.gather(column, firsts) for column in columns], places


def cut_longest_first(lengths: list[tf.Tensor], budget: int) -> list[tf.Tensor]:
    """Returns the fields' lengths, each [n], with the longest cut until each row's sum fits `budget`.

    If the budget does not divide evenly, a spare token goes to the longest field.
    """
    fields = len(lengths)
    keys = tf.sort(tf.stack(lengths, 1) * fields + tf.range(fields), 1)  # By length, then by field.
    left = tf.fill(tf.shape(lengths[0]), budget)
    kept = tf.zeros_like(keys)
    for rank, key in enumerate(tf.unstack(keys, fields, axis=1)):
        share = tf.minimum(key // fields, left // (fields - rank))
        kept += share[:, None] * tf.one_hot(key % fields, fields, dtype=tf.int32)
        left -= share
    return list(tf.unstack(kept, fields, axis=1))
