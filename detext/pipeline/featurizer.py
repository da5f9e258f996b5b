"""Turns raw inputs into the network's features. Training and the export run the same featurizer.

In the shapes, a batch has B lists and N documents.
"""

from typing import Any, NamedTuple

import tensorflow as tf

from detext.pipeline.batch import Features, Fields, Inputs, Packed, Wide
from detext.pipeline.dense import dense_scaler
from detext.pipeline.history import HistorySignals
from detext.pipeline.ids import IdLookup, id_strings
from detext.pipeline.lexical import Lexical
from detext.pipeline.pairs import pairs
from detext.pipeline.placement import on_the_cpu
from detext.pipeline.ragged import first, join_rows, last, owners, repeated, sizes_of
from detext.pipeline.relations import CommonCategories, mentions, relations
from detext.pipeline.tokenizers.normalizing import readable_end
from detext.pipeline.tokenizers.subwords import SubwordTokenizer, build_tokenizer
from detext.pipeline.tokenizers.words import WordLookup, Words, split_words
from detext.spec.model_spec import Analyzer, ModelSpec, asking, markers, prefixes, token_limits, uses_lexical
from detext.spec.signals import LEXICAL_WORDS, MENTIONING_WORDS, mentionable_columns


class _Texts(NamedTuple):
    """The text columns of a batch, each without its duplicates, laid end to end.

    They are all tokenized at once, so that the graph does not grow with the number of columns.
    """

    distinct: tf.Tensor  # The distinct strings of one column after another.
    counts: tf.Tensor  # [columns]: how many of them each column has.
    places: dict[str, tf.Tensor]  # Column → [B] or [N]: each row's index among the column's own strings.
    words: Words  # The words of `distinct`; None where nothing reads words.

    def indices(self, columns: list[str]) -> tf.Tensor:
        """Returns each row's index in `distinct`, [columns, B or N]."""
        numbers = list(map(list(self.places).index, columns))
        firsts = tf.gather(tf.cumsum(self.counts, exclusive=True), numbers)
        return tf.stack([self.places[name] for name in columns]) + firsts[:, None]


class Featurizer(tf.Module):
    """Turns raw inputs into token ids, id rows, lexical signals and scaled numbers. It has no weights."""

    _matching: Any

    def __init__(self, spec: ModelSpec, reader: SubwordTokenizer | None = None) -> None:
        """A `reader` takes the tokenizer's place, for texts that have been tokenized, prefixes included."""
        super().__init__()
        args, schema, vocabularies = spec.network, spec.schema, spec.vocabularies
        # Bypasses tf.Module's __setattr__, which would wrap the settings' lists and dicts for tracking.
        object.__setattr__(self, "_settings", (args, schema))
        tokens, tokenizer, ids = vocabularies.tokens, vocabularies.tokenizer, vocabularies.ids
        object.__setattr__(self, "_template", tokenizer and tokenizer.template(tokens))
        object.__setattr__(self, "_prefixes", {} if reader else prefixes(spec))
        object.__setattr__(self, "_limits", token_limits(spec))
        self._keeps_end = spec.keeps_end
        self._analyzer = Analyzer.of(args, spec.feature_version)
        self._subwords = reader or (build_tokenizer(tokens, tokenizer) if tokenizer else None)
        self._words = WordLookup(tokens) if tokens and not tokenizer else None
        self._ids = IdLookup(ids, args.UNK_FOR_ID_FTR, spec.feature_version > 1) if ids else None
        is_lexical = uses_lexical(args, schema)
        self._lexical = Lexical(vocabularies, schema.matched, spec.feature_version) if is_lexical else None
        # The match signals have the most ops, so all graphs share one trace. Tracked, it would be exported.
        object.__setattr__(self, "_matching", self._lexical and self._lexical.traced(len(schema.list_text)))
        self._categories = CommonCategories(vocabularies.categories) if vocabularies.categories else None
        self._history = HistorySignals(spec.history) if spec.history else None
        self._scale = dense_scaler(spec.dense_scale)
        if tokens:
            special = tokenizer.options if tokenizer else {"start": args.CLS, "end": args.SEP}
            self._start, self._end = tokens.index(special["start"]), tokens.index(special["end"])

    @on_the_cpu()
    def __call__(self, inputs: Inputs) -> Features:
        texts = self._split(inputs.strings, self._lexical is not None)
        fields = self._fields(texts, inputs.strings, inputs.wide.lists)
        return Features(fields, self._signals(texts, inputs), self.scaled(inputs.wide))

    @on_the_cpu()
    def fields(self, strings: dict[str, tf.Tensor], lists: tf.Tensor | None = None) -> Fields:
        """Tokenizes the columns in `strings`, which may be only the query's or only the documents'.

        A cross-encoder needs them all, and each document's list, [N].
        """
        return self._fields(self._split(strings, False), strings, lists)

    @on_the_cpu()
    def signals(self, inputs: Inputs) -> tf.Tensor:
        """Returns the match signals, the common categories and the relations of numbers, [N, signals]."""
        return self._signals(self._split(inputs.strings, True) if self._lexical else None, inputs)

    @on_the_cpu()
    def scaled(self, wide: Wide) -> Wide:
        """Returns `wide` with its dense features on their common scale, and only then as float32."""
        return wide._replace(dense=tf.cast(self._scale(wide.dense), tf.float32))

    def _split(self, strings: dict[str, tf.Tensor], for_matching: bool) -> _Texts | None:
        """Removes the duplicates of each text column in `strings`, and splits the rest into words."""
        args, schema = self._settings
        names = schema.list_text + schema.matched if for_matching else schema.text
        found = {name: tf.unique(strings[name]) for name in names if name in strings}
        if not found:
            return None
        columns, places = zip(*found.values(), strict=True)
        distinct, matched = tf.concat(columns, 0), LEXICAL_WORDS * for_matching
        limit = None if for_matching and self._analyzer.reads_all else max(args.max_len, matched)
        words: Any = split_words(distinct, self._analyzer, limit) if self._words or for_matching else None
        return _Texts(distinct, sizes_of(columns), dict(zip(found, places, strict=True)), words)

    def _fields(self, texts: _Texts | None, strings: dict[str, tf.Tensor], lists: tf.Tensor | None) -> Fields:
        ids = self._id_rows(strings)
        if texts and self._subwords:
            prefixed = self._prefixed(texts)
            tokens = self._subwords(readable_end(prefixed) if self._keeps_end else prefixed)
        elif texts and self._words:
            tokens = self._words(texts.words)
        else:
            return Fields({}, {}, ids)
        args, schema = self._settings
        if args.bert_mode == "cross":
            asked = tf.gather(texts.indices(asking(schema)), lists, axis=1)
            read = texts.indices(schema.doc_text)
            return Fields(*pairs(tokens, asked, read, self._template, args.max_len, self._keeps_end), ids)
        columns = dict(zip(texts.places, self._marked(tokens, texts).split(texts.counts), strict=True))
        places = {name: one for name, one in texts.places.items() if name in schema.text}
        return Fields({name: columns[name] for name in places}, places, ids)

    def _prefixed(self, texts: _Texts) -> tf.Tensor:
        if not self._prefixes:
            return texts.distinct
        by_column = [self._prefixes.get(name, "") for name in texts.places]
        return tf.gather(by_column, owners(texts.counts)) + texts.distinct

    def _id_rows(self, strings: dict[str, tf.Tensor]) -> dict[str, Packed]:
        columns = {name: strings[name] for name in self._settings[1].ids if name in strings}
        if not (self._ids and columns):
            return {}
        distinct, _, places = id_strings(columns, self._settings[1])
        rows = Packed.of(self._ids(distinct)).take(tf.concat(places, 0))
        return dict(zip(columns, rows.split(sizes_of(places)), strict=True))

    def _signals(self, texts: _Texts | None, inputs: Inputs) -> tf.Tensor:
        schema, lists = self._settings[1], inputs.wide.lists
        found, history = [tf.zeros([tf.size(lists), 0])], []
        if self._lexical and texts:
            words = self._start_of(texts.words, LEXICAL_WORDS)
            asked, read = texts.indices(schema.list_text), texts.indices(schema.matched)
            found = [self._matching(words, asked, read, lists)]
            if mentionable_columns(schema):
                found.append(
                    mentions(self._start_of(words, MENTIONING_WORDS), asked[-1], inputs.wide, schema)
                )
            if self._history:
                history = [self._history(words, tf.gather(asked[-1], lists), read[0])]
        if self._categories:
            found.append(self._categories(inputs, schema))
        return tf.concat(found + relations(inputs.wide.dense, schema) + history, 1)

    def _start_of(self, words: Words, limit: int) -> Words:
        """Returns the whole texts or, for a model that does not read all, their first `limit` words."""
        return words if self._analyzer.reads_all else words.first(limit)

    def _marked(self, ids: tf.RaggedTensor, texts: _Texts) -> Packed:
        """Cuts each text to fit its column's limit, and puts it between its start and end tokens."""
        args = self._settings[0]
        room = [self._limits.get(name, args.max_len) - 2 * markers(args) for name in texts.places]
        limit = tf.gather(room, owners(texts.counts)) if len(set(room)) > 1 else room[0]
        start, end = (repeated(token, markers(args), ids.nrows()) for token in (self._start, self._end))
        return Packed.of(join_rows([start, (last if self._keeps_end else first)(ids, limit), end]))
