"""Turns raw inputs into the network's features.

In the shapes, a batch has B lists and N documents.
"""

from typing import NamedTuple

import tensorflow as tf

from detext.export.saved_model.featurizer.dense import dense_scaler
from detext.export.saved_model.featurizer.history import HistorySignals
from detext.export.saved_model.featurizer.ids import IdLookup, id_strings
from detext.export.saved_model.featurizer.lexical import Lexical
from detext.export.saved_model.featurizer.normalizing import readable_end
from detext.export.saved_model.featurizer.pairs import pairs
from detext.export.saved_model.featurizer.relations import CommonCategories, mentions, relations
from detext.export.saved_model.featurizer.wordpiece import WordPiece
from detext.export.saved_model.featurizer.words import WordLookup, split_words
from detext.export.saved_model.token_inputs import tokenized_columns, written_ids
from detext.pipeline.batch import Fields, Inputs, Packed, Wide
from detext.pipeline.ragged import first, join_rows, last, owners, repeated, sizes_of
from detext.spec.model_spec import Analyzer, ModelSpec, markers, prefixes, token_limits, uses_lexical
from detext.spec.signals import LEXICAL_WORDS, MENTIONING_WORDS, mentionable_columns

_CPU = "/CPU:0"


class _Texts(NamedTuple):
    """The text columns of a batch, each without its duplicates, laid end to end.

    They are all tokenized at once, so that the graph does not grow with the number of columns.
    """

    distinct: tf.Tensor  # The distinct strings of one column after another.
    counts: tf.Tensor  # [columns]: how many of them each column has.
    places: dict[str, tf.Tensor]  # Column → [B] or [N]: each row's index among the column's own strings.

    @classmethod
    def of(cls, strings: dict[str, tf.Tensor], columns: list[str]) -> "_Texts":
        columns = list(dict.fromkeys(columns))
        distinct, places = zip(*(tf.unique(strings[name]) for name in columns), strict=True)
        return cls(tf.concat(distinct, 0), sizes_of(distinct), dict(zip(columns, places, strict=True)))

    def indices(self, columns: list[str]) -> tf.Tensor:
        """Returns each row's index in `distinct`, [columns, B or N]."""
        numbers = list(map(list(self.places).index, columns))
        firsts = tf.gather(tf.cumsum(self.counts, exclusive=True), numbers)
        return tf.stack([self.places[name] for name in columns]) + firsts[:, None]


class Featurizer(tf.Module):
    """Turns raw inputs into token ids, id rows, signals and scaled numbers. It has no weights.

    Its ops stay on the CPU. Strings cannot leave it, so a GPU would get every other op, and its copies.
    """

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        args, schema, vocabularies = spec.network, spec.schema, spec.vocabularies
        # Bypasses tf.Module's __setattr__, which would wrap the settings' lists and dicts for tracking.
        object.__setattr__(self, "_settings", (args, schema))
        tokens, tokenizer, ids = vocabularies.tokens, vocabularies.tokenizer, vocabularies.ids
        takes_ids = bool(tokenized_columns(spec))  # The client has put the prefixes in, and tokenized.
        object.__setattr__(self, "_template", tokenizer and tokenizer.template(tokens))
        object.__setattr__(self, "_prefixes", {} if takes_ids else prefixes(spec))
        object.__setattr__(self, "_limits", token_limits(spec))
        self._keeps_end = spec.keeps_end
        self._analyzer = Analyzer.of(args, spec.feature_version)
        self._subwords = written_ids if takes_ids else tokenizer and WordPiece(tokens, tokenizer.options)
        self._words = WordLookup(tokens) if tokens and not tokenizer else None
        self._ids = IdLookup(ids, args.UNK_FOR_ID_FTR, spec.feature_version > 1) if ids else None
        is_lexical = uses_lexical(args, schema)
        self._lexical = Lexical(vocabularies, schema.matched, spec.feature_version) if is_lexical else None
        self._categories = CommonCategories(vocabularies.categories) if vocabularies.categories else None
        self._history = HistorySignals(spec.history) if spec.history else None
        self._scale = dense_scaler(spec.dense_scale)
        if tokens:
            special = tokenizer.options if tokenizer else {"start": args.CLS, "end": args.SEP}
            self._start, self._end = tokens.index(special["start"]), tokens.index(special["end"])

    def fields(self, strings: dict[str, tf.Tensor], lists: tf.Tensor | None = None) -> Fields:
        """Tokenizes the columns in `strings`, which may be only the query's or only the documents'.

        A cross-encoder needs them all, and each document's list, [N].
        """
        args, schema = self._settings
        with tf.device(_CPU):
            ids, columns = self._id_rows(strings), [name for name in schema.text if name in strings]
            if not columns:
                return Fields({}, {}, ids)
            texts = _Texts.of(strings, columns)
            tokens = self._tokens(texts)
            if args.bert_mode == "cross":
                queries = tf.gather(texts.indices(schema.query_side), lists, axis=1)
                sides = queries, texts.indices(schema.doc_text)
                return Fields(*pairs(tokens, *sides, self._template, args.max_len, self._keeps_end), ids)
            by_column = zip(texts.places, self._marked(tokens, texts).split(texts.counts), strict=True)
            return Fields(dict(by_column), texts.places, ids)

    def signals(self, inputs: Inputs) -> tf.Tensor:
        """Returns the matches, the common categories, the relations and the history, [N, signals]."""
        schema, lists = self._settings[1], inputs.wide.lists
        with tf.device(_CPU):
            matches, history = (
                self._of_words(inputs) if self._lexical else ([tf.zeros([tf.size(lists), 0])], [])
            )
            categories = [self._categories(inputs, schema)] if self._categories else []
            return tf.concat(matches + categories + relations(inputs.wide.dense, schema) + history, 1)

    def scaled(self, wide: Wide) -> Wide:
        """Returns `wide` with its dense features on their common scale, and only then as float32."""
        with tf.device(_CPU):
            return wide._replace(dense=tf.cast(self._scale(wide.dense), tf.float32))

    def _tokens(self, texts: _Texts) -> tf.RaggedTensor:
        if self._words:
            return self._words(split_words(texts.distinct, self._analyzer, self._settings[0].max_len))
        assert self._subwords
        prefixed = self._prefixed(texts)
        return self._subwords(readable_end(prefixed) if self._keeps_end else prefixed)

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

    def _of_words(self, inputs: Inputs) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        """Returns the match signals and the mentions of numbers, and then the history's signals."""
        assert self._lexical
        schema, lists, reads_all = self._settings[1], inputs.wide.lists, self._analyzer.reads_all
        texts = _Texts.of(inputs.strings, schema.list_text + schema.matched)
        words = split_words(texts.distinct, self._analyzer, None if reads_all else LEXICAL_WORDS)
        queries, documents = texts.indices(schema.list_text), texts.indices(schema.matched)
        matches = [self._lexical(words, queries, documents, lists)]
        if mentionable_columns(schema):
            mentioning = words if reads_all else words.first(MENTIONING_WORDS)
            matches.append(mentions(mentioning, queries[-1], inputs.wide, schema))
        history = [self._history(words, tf.gather(queries[-1], lists), documents[0])] if self._history else []
        return matches, history

    def _marked(self, ids: tf.RaggedTensor, texts: _Texts) -> Packed:
        """Cuts each text to fit its column's limit, and puts it between its start and end tokens."""
        args = self._settings[0]
        room = [self._limits.get(name, args.max_len) - 2 * markers(args) for name in texts.places]
        limit = tf.gather(room, owners(texts.counts)) if len(set(room)) > 1 else room[0]
        start, end = (repeated(token, markers(args), ids.nrows()) for token in (self._start, self._end))
        return Packed.of(join_rows([start, (last if self._keeps_end else first)(ids, limit), end]))
