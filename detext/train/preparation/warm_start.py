"""Starts a model from an earlier one, for --init_from. Until it takes a step, it scores as that one does."""

import dataclasses
from collections import Counter

import numpy as np

from detext import storage
from detext.args import DetextArg
from detext.args.defaults import with_defaults
from detext.console import log
from detext.data.table import strings_of
from detext.errors import DetextError
from detext.export.stored import Stored, read_export
from detext.features.ids import IdLookup, Ids
from detext.features.statistics import FEWEST_TEXTS, Counts
from detext.features.term_counts import commonest
from detext.features.words import WordLookup, splitter_of
from detext.ingest.records.drift import Drift
from detext.pipeline.source import Source
from detext.spec.blend import without_blend
from detext.spec.characters import packaged_characters
from detext.spec.learned import Learned
from detext.spec.model_spec import Analyzer, ModelSpec, uses_lexical
from detext.spec.profile import Profile
from detext.spec.weights import ID_TABLE, WORD_TABLE, Weights
from detext.train.preparation.new_model import add_position_bias, settle_trees
from detext.train.preparation.statistics import TrainingStatistics
from detext.train.run_directory.directory import RunDirectory

_SLOPE, _OFFSETS = "position_bias/slope", "position_bias/offsets"


def read_earlier(args: DetextArg) -> Stored:
    """Returns the model that --init_from names."""
    RunDirectory(args.out_dir).check_is_apart(args.init_from, "init_from")
    try:
        return read_export(args.init_from)
    except DetextError as error:
        raise DetextError(f"--init_from: {error}") from error


def find_earlier(args: DetextArg) -> Stored | None:
    """Returns that model, if any, for a run that has begun, and so can end without it."""
    try:
        return read_earlier(args) if args.init_from else None
    except DetextError as error:
        log.warning(f"The run goes on without comparing with the model that it started from. {error}")
        return None


def learned_by(earlier: Stored | None) -> Learned:
    """Returns what a run's model is known to have trained on before the run."""
    return (earlier and earlier.spec.learned) or Learned()


def warn_of_unknown_past(args: DetextArg, earlier: ModelSpec) -> None:
    """Warns where the earlier model does not tell which lists must not be held out."""
    is_known = earlier.learned and (earlier.learned.until is not None or not args.time_column_name)
    if not is_known and (args.num_folds or not args.dev_file):
        log.warning(
            "The model of --init_from has no record of its training lists. If --train_file has some of them, "
            "the figures will be too high. Give only newer lists, or a --dev_file that it has not seen."
        )


def warn_of_new_scales(earlier: ModelSpec, profile: Profile, origin: str) -> None:
    """Of all drift, only this outlasts retraining: the earlier model has settled how numbers are scaled."""
    for change in Drift(earlier).rescalings(profile, origin):
        log.warning(f"{change} for the model of --init_from. Check their unit, or train without --init_from.")


def grown_model(
    given: DetextArg, earlier: Stored, statistics: TrainingStatistics
) -> tuple[ModelSpec, Weights]:
    """Returns the earlier model with the new data's words and ids, and the weights of its network."""
    old, counts = earlier.spec, statistics.train.counts
    spec = dataclasses.replace(
        old,
        args=with_defaults(given, statistics.train.list_size, old.trains_briefly),
        vocabularies=dataclasses.replace(old.vocabularies),
        **dict.fromkeys(("positions", "propensities", "calibration")),  # type: ignore[arg-type]
    )
    analyzer, weights = Analyzer.of(spec.args, spec.feature_version), without_blend(earlier.weights)
    if spec.vocabularies.tokens and not spec.vocabularies.tokenizer:
        weights[WORD_TABLE] = _add_words(spec, statistics.counts(analyzer), weights[WORD_TABLE], analyzer)
    if spec.vocabularies.ids:
        weights[ID_TABLE] = _add_ids(spec, statistics.counts(analyzer), weights[ID_TABLE])
    if spec.args.num_epochs or spec.args.num_train_steps != 0:
        spec.filled, spec.profile = counts.filled_shares, None
        _recount(spec, statistics, analyzer)
    settle_trees(spec, are_asked_for=not old.args.trees)
    _carry_position_bias(spec, old, statistics.train, weights)
    new, known = spec.vocabularies, old.vocabularies
    log.info(
        f"Starting from {given.init_from}, with {len(new.tokens) - len(known.tokens):,} new words and "
        f"{len(new.ids) - len(known.ids):,} new ids."
    )
    return spec, weights


def _carry_position_bias(spec: ModelSpec, old: ModelSpec, train: Source, weights: Weights) -> None:
    """Keeps the propensities if their file has gone, and a learned curve at the ranks that the log has."""
    path = spec.args.propensity_file
    if path and path == old.args.propensity_file and not storage.exists(path):
        spec.propensities = old.propensities
    else:
        add_position_bias(spec, train)
    if old.positions and spec.positions:
        ranks = spec.positions[1] - spec.positions[0] + 1
        weights[_OFFSETS] = np.pad(weights[_OFFSETS], (0, ranks))[:ranks]
    elif old.positions:
        del weights[_SLOPE], weights[_OFFSETS]


def _add_words(spec: ModelSpec, counts: Counts, rows: np.ndarray, analyzer: Analyzer) -> np.ndarray:
    """Adds the new words to the spec, and returns the table in which each has the row that it had."""
    known = spec.vocabularies.tokens
    new = _newcomers(counts.tokens(), known, spec.args.max_vocab_size)
    words = splitter_of(analyzer, packaged_characters())([word.encode() for word in new])
    places = WordLookup(known)(words)[words.texts.values[words.texts.splits[:-1]]]
    spec.vocabularies.tokens = known + new
    return np.concatenate([rows[: len(known)], rows[places], rows[len(known) :]])  # Unknown words are last.


def _add_ids(spec: ModelSpec, counts: Counts, rows: np.ndarray) -> np.ndarray:
    """Adds the new ids to the spec, and returns the table in which each has the row that it had."""
    known = spec.vocabularies.ids
    new = _newcomers(counts.ids, known, spec.args.max_vocab_size)
    respells = spec.feature_version > 1
    lookup = IdLookup(known, spec.args.UNK_FOR_ID_FTR, respells)
    spec.vocabularies.ids = known + new
    ids = Ids.of(strings_of([one.encode() for one in new]), None, respells)
    return np.concatenate([rows, rows[lookup(ids).values]])


def _newcomers(counts: Counter[str], known: list[str], most: int) -> list[str]:
    old = set(known)
    unknown = Counter({token: count for token, count in counts.items() if token not in old})
    return list(commonest(unknown, max(0, most - len(known)), FEWEST_TEXTS))


def _recount(spec: ModelSpec, statistics: TrainingStatistics, analyzer: Analyzer) -> None:
    """Takes the word statistics and the history from the new data, unless the old had more to tell.

    They cannot be added up, since the new data may contain the old.
    """
    if spec.feature_version < 3 or not uses_lexical(spec.args, spec.schema):
        return
    words, trigrams = statistics.terms(analyzer, spec.args.max_vocab_size)
    if words.documents >= spec.vocabularies.corpus.documents:
        spec.vocabularies.corpus, spec.vocabularies.trigrams = words, trigrams
    if spec.history and not spec.schema.auxiliary:
        spec.history = max(statistics.history(analyzer), spec.history, key=lambda one: len(one.keys))
