"""Derives a new model's spec from the flags, the side files and the training data."""

import functools
from collections.abc import Callable

import numpy as np

from detext.args import DetextArg
from detext.args.column_roles import CATEGORY_KINDS
from detext.args.composites import NetworkArgs
from detext.args.defaults import trains_briefly, uses_history, why_network_alone, with_defaults
from detext.console import log
from detext.errors import DetextError
from detext.features.statistics import Counts
from detext.ingest import side_files
from detext.ingest.propensities import read_propensities
from detext.pipeline.source import Source
from detext.pretrained.hub import HubModel
from detext.pretrained.loading import Pretrained
from detext.registry import INTERACTIONS
from detext.spec.dense_scale import DenseScale, RankScale
from detext.spec.model_spec import Analyzer, ModelSpec, markers, uses_lexical, uses_vectors
from detext.spec.schema import Schema
from detext.spec.signals import signal_count
from detext.spec.vocabularies import Vocabularies
from detext.spec.weights import ID_TABLE, WORD_TABLE, Weights
from detext.train.blending.boosting import import_lightgbm
from detext.train.preparation import positions, vocabulary
from detext.train.preparation.statistics import TrainingStatistics
from detext.train.preparation.transformer import leave_prefixes_unpooled, with_transformer

_WIDTH_FLAGS = {WORD_TABLE: "num_units", ID_TABLE: "num_units_for_id_ftr"}


def new_model(
    given: DetextArg,
    statistics: TrainingStatistics,
    given_words: vocabulary.Vocabulary | None = None,
    is_resolved: bool = False,
) -> tuple[ModelSpec, Weights]:
    """Returns the model spec, and the initial weights that come from files or from `given_words`.

    With `is_resolved`, the flags are those of another model of this data, and have been checked.
    """
    schema, train = statistics.schema, statistics.train
    is_pretrained = given.bert_hub_url and schema.text
    pretrained = Pretrained(HubModel(given.bert_hub_url, "bert_hub_url")) if is_pretrained else None
    args, bert = with_transformer(given, schema, pretrained)
    args = with_defaults(args, train.list_size)
    if not is_resolved:
        _check_interactions(args, given, schema)
    could_have_trees = schema.ranks and not (args.has_teacher or args.in_batch_negatives)
    if could_have_trees and given.trees is None and not args.trees:
        log.info(f"The network is trained alone, since {why_network_alone(given)}. --trees adds trees.")

    analyzer = Analyzer.of(args)
    counts = functools.partial(statistics.counts, analyzer)  # Given vocabularies may not need them.
    words = ids = vocabulary.Vocabulary([])
    if uses_vectors(args, schema) and schema.text:
        words = (
            vocabulary.for_bert(args, bert, pretrained)
            if bert
            else given_words or vocabulary.for_words(args, counts)
        )
    if uses_vectors(args, schema) and schema.ids:
        ids = vocabulary.for_ids(args, counts)
    vocabularies = Vocabularies(words.tokens, words.tokenizer, ids.tokens)
    if uses_lexical(args, schema):
        vocabularies.corpus, vocabularies.trigrams = statistics.terms(analyzer, args.max_vocab_size)
    if schema.of_kinds(*CATEGORY_KINDS):
        vocabularies.categories = counts().common_categories(schema)
    scale = _dense_scale(args, schema, counts)

    tables = {name: one.rows for name, one in ((WORD_TABLE, words), (ID_TABLE, ids)) if one.rows is not None}
    encoder = pretrained.weights(bert) if pretrained and bert and words.tokens else {}
    args = args.replace(**_widths(given, tables))
    spec = ModelSpec(args, schema.class_names, vocabularies, scale, bert, trains_briefly=trains_briefly(args))
    _check_room(spec)
    if pretrained and not pretrained.pools_prefix:
        leave_prefixes_unpooled(spec)
    spec.precise, spec.filled = schema.precise, train.counts.filled_shares
    # Clicks that depend on positions would bring their bias along.
    if uses_history(args) and schema.query and uses_lexical(args, schema) and not schema.auxiliary:
        spec.history = statistics.history(analyzer)
    settle_trees(spec, are_asked_for=bool(given.trees))
    add_position_bias(spec, train)
    return spec, tables | encoder


def settle_trees(spec: ModelSpec, are_asked_for: bool) -> None:
    """Turns the trees off if the model or the machine cannot have any, or refuses if they were asked for."""
    if spec.args.trees and (problem := _why_no_trees(spec)):
        if are_asked_for:
            raise DetextError(f"--trees: {problem}")
        log.info(f"The network is trained without trees: {problem}")
        spec.args = spec.args.replace(trees=False)


def add_position_bias(spec: ModelSpec, train: Source) -> None:
    """Gives a model of clicks its known propensities, or the positions whose bias it is to learn."""
    if spec.args.propensity_file:
        first, _ = positions.positions_in(train, spec.schema, are_learned=False)
        spec.propensities = read_propensities(spec.args.propensity_file, min(first, 1))
    elif spec.schema.position:
        spec.positions = positions.positions_in(train, spec.schema)


def has_tree_features(spec: ModelSpec) -> bool:
    return bool(
        uses_lexical(spec.args, spec.schema) or spec.schema.dense or signal_count(spec, with_history=False)
    )


def _why_no_trees(spec: ModelSpec) -> str:
    if not has_tree_features(spec):
        return "they read match signals and numbers, and this model has none."
    try:
        import_lightgbm()
    except OSError as error:  # Its wheel does not bring OpenMP.
        return f"LightGBM does not load ({error}). Install OpenMP: libgomp1 on Debian, or libomp on macOS."
    return ""


def _check_room(spec: ModelSpec) -> None:
    args, known = spec.args, spec.vocabularies
    special = 2 * markers(args)
    if known.tokenizer and args.bert_mode == "cross":
        special = sum(token >= 0 for token, _ in known.tokenizer.template(known.tokens))
    if spec.schema.text and args.max_len <= special:
        raise DetextError(f"--max_len {args.max_len} leaves no room between the text's markers. Raise it.")


def _check_interactions(args: DetextArg, given: DetextArg, schema: Schema) -> None:
    has_text_pair = schema.list_text and schema.doc_text
    is_cross = args.bert_mode == "cross"
    if is_cross and not has_text_pair:
        raise DetextError(
            "--bert_mode cross needs query or user text, and document text. Use --bert_mode bi."
        )
    if is_cross and args.in_batch_negatives:
        raise DetextError(
            "--in_batch_negatives is for two towers, and this is a cross-encoder. Use --bert_mode bi."
        )
    if not schema.list_strings:
        return
    if not args.emb_sim_func and not is_cross:
        raise DetextError("--emb_sim_func is empty, so the query would never meet a document. Name one.")
    for name in given.emb_sim_func or []:
        on_tokens = name in INTERACTIONS and INTERACTIONS[name].on_tokens
        if (on_tokens and not has_text_pair) or (name == "lexical" and not uses_lexical(args, schema)):
            raise DetextError(f"--emb_sim_func {name} needs text on both sides. Remove it.")
        if is_cross and name != "lexical" and (on_tokens or not (schema.user_ids and schema.doc_ids)):
            raise DetextError(f"--emb_sim_func {name} needs each text encoded alone. Use --bert_mode bi.")


def _dense_scale(args: NetworkArgs, schema: Schema, counts: Callable[[], Counts]) -> DenseScale | None:
    if not schema.dense:
        return None
    if args.std_file:
        return side_files.read_dense_scale(args.std_file, sum(schema.dense.values()))
    return RankScale.fit(np.concatenate(counts().dense))


def _widths(given: NetworkArgs, tables: Weights) -> dict[str, int]:
    """Returns the width flags that the initial embeddings imply, and refuses a flag that disagrees."""
    widths = {_WIDTH_FLAGS[name]: rows.shape[1] for name, rows in tables.items()}
    for flag, width in widths.items():
        if getattr(given, flag) not in (None, width):
            raise DetextError(
                f"--{flag} is {getattr(given, flag)}, but the embeddings are {width} wide. Remove it."
            )
    return widths
