"""Opens and checks a run's train, dev and test data."""

from dataclasses import dataclass

from detext.args import DetextArg
from detext.args.metric_names import AGREEMENT
from detext.console import log
from detext.data.lists import Lists
from detext.errors import DetextError
from detext.ingest.inputs.input import Input
from detext.ingest.lists.mining import can_mine
from detext.ingest.records.drift import ENOUGH_LISTS, profile, sampled_documents
from detext.ingest.records.empty_columns import check_filled
from detext.ingest.records.unknown_ids import UnknownIds
from detext.pipeline.opening import open_source
from detext.pipeline.source import Source
from detext.registry import RANKING_LOSSES
from detext.spec.grades import describe_floor, floor_of
from detext.spec.learned import Learned
from detext.spec.model_spec import ModelSpec
from detext.spec.profile import Profile
from detext.spec.schema import Schema
from detext.train.preparation.teacher import Teacher
from detext.train.splits.holdout import by_record_if_few, hold_out

_DOCUMENTS_CHECKED = 10_000


@dataclass
class Datasets:
    """A run's train, dev and test data."""

    train: Source | None  # None in an evaluator task that has a dev_file, and fits no trees.
    dev: Source | None  # None where folds take its place, and no list is held out.
    test: Source | None
    learned: Learned | None = None  # What the model has learned after `train`; see `add_learned`.

    @property
    def training(self) -> Source:
        """The training data, for callers that know it was opened."""
        assert self.train is not None
        return self.train

    @property
    def choosing(self) -> Source:
        """The data that chooses the best model: dev, or else the training data through its folds."""
        return self.dev or self.training

    def by_name(self) -> dict[str, Source]:
        splits = {"train": self.train, "dev": self.dev, "test": self.test}
        return {name: source for name, source in splits.items() if source}


def open_datasets(
    args: DetextArg,
    schema: Schema,
    scratch: str,
    teacher: Teacher,
    learned: Learned | None,
    train_input: Input | None = None,
    needs_train: bool = True,
) -> Datasets:
    """Opens and checks the data, holds out a dev set if it needs one, and adds a teacher's scores.

    `learned` is what the model has trained on so far, as in `hold_out`.
    `train_input` is the input that the column roles came from. Reusing it avoids repeating its warnings.
    """
    train = None
    if needs_train or args.num_folds or not args.dev_file:
        train_input = train_input or Input.of(args.train_file, "train_file", args)
        train = _open_train(args, schema, scratch, learned, train_input)
    # Every task must open dev alike, and one that has no need of the training data knows only `learned`.
    as_stream = learned is None or bool(train and not train.is_exact)
    dev, test = (
        open_source(_input(paths, flag, args, train_input), schema, scratch, as_stream) if paths else None
        for flag, paths in (("dev_file", args.dev_file), ("test_file", args.test_file))
    )
    if train:
        _check_training(train, args)
        for source in (one for one in (dev, test) if one and one.is_exact):
            check_filled(source.counts, schema, train.counts.filled_shares, source.origin, log.warning)
    after = None
    if dev is None and not args.num_folds:
        assert train is not None
        train, dev, rule, after = hold_out(train.keys, schema, args, learned, scratch)
        log.info(f"No --dev_file: {dev.count:,} training {schema.unit}, {rule}, are held out as dev.")
    found = Datasets(train, dev, test, after)
    for name, source in found.by_name().items():
        log.info(f"{name.title()}: {_describe(source, schema)}")
        if schema.ranks and (floor := floor_of(source.counts.grades, train.counts.grades if train else ())):
            log.info(describe_floor(floor))
    _check_notes(found.by_name()[reported_split(args)], schema)
    if args.teacher:
        measured = chooses_by_agreement(args, found.choosing)
        measured |= AGREEMENT in (args.pmetric, *(args.all_metrics or []))
        for name, source in found.by_name().items():
            if measured or name == "train":
                setattr(found, name, teacher.with_scores(source, scratch))
    return found


def add_learned(data: Datasets, before: Learned | None, schema: Schema, args: DetextArg) -> None:
    """Sets `data.learned` where no hold-out has. That reads all the lists, so only the chief does it."""
    if before and not data.learned and (data.training.is_exact or args.num_folds):
        keys = by_record_if_few(data.training.keys)
        data.learned = before.plus(keys.queries, keys.times)


def open_dev(spec: ModelSpec, scratch: str) -> Source:
    """Opens only the dev data of a run that has no folds in its place."""
    args, schema = spec.args, spec.schema
    if args.dev_file:
        return open_source(Input.of(args.dev_file, "dev_file", args), schema, scratch, spec.learned is None)
    train = _open_train(args, schema, scratch, spec.learned, Input.of(args.train_file, "train_file", args))
    return hold_out(train.keys, schema, args, spec.learned, scratch).dev


def _open_train(
    args: DetextArg, schema: Schema, scratch: str, learned: Learned | None, data: Input
) -> Source:
    # The other lists of a batch are its negatives, so none are mined unless the flag asks.
    flags = args.replace(num_negatives=args.num_negatives or 0) if args.in_batch_negatives else args
    # A run of format 5 goes on as a stream, which gives it the order, the splits and the hashes that it had.
    return open_source(data.read_as(flags), schema, scratch, as_stream=learned is None)


def _input(paths: str, flag: str, args: DetextArg, train: Input | None) -> Input:
    """Returns an input that shares the catalogues of `train`, so that those are read once."""
    return train.read_as(args).beside(paths, flag) if train else Input.of(paths, flag, args)


def reported_split(args: DetextArg) -> str:
    """Returns the data set whose lists the report compares on. Those of train are scored out of fold."""
    return "train" if args.num_folds else "test" if args.test_file else "dev"


def training_profile(train: Source, spec: ModelSpec) -> Profile:
    """Returns the profile of a random sample of the training data."""
    count = max(ENOUGH_LISTS, train.lists_with(sampled_documents(spec.schema)))
    return profile(Lists.concat(list(train.sample(count, spec.args.random_seed))), spec)


def warn_of_unknown_ids(data: Datasets, spec: ModelSpec) -> None:
    """Warns of each id column that the first records of a dev or test file write unlike the training data."""
    ids, given = UnknownIds(spec), [data.dev if spec.args.dev_file else None, data.test]
    for source in filter(None, given if spec.schema.ids else []):
        ids.check(source.first(_DOCUMENTS_CHECKED), source.origin)


def chooses_by_agreement(args: DetextArg, dev: Source) -> bool:
    """Whether the best model is the one most like its teacher: dev has no labels, and no pmetric is given."""
    return args.has_teacher and args.pmetric is None and not dev.counts.top_label


def check_has_negatives(source: Source, metric: str) -> None:
    """Refuses lists of positives alone. Where negatives can be mined, the folds of such lists get some."""
    counts, schema = source.counts, source.counts.schema
    if schema.ranks and metric != AGREEMENT and counts.has_only_positives and not can_mine(schema):
        raise DetextError(
            f"{source.origin}, column {schema.label!r}: every label is {counts.top_label:g}, so any order is "
            "perfect. Give a --dev_file and a --test_file that have irrelevant documents too."
        )


def _check_training(train: Source, args: DetextArg) -> None:
    counts, schema = train.counts, train.counts.schema
    if not schema.ranks and (schema.auxiliary or args.in_batch_negatives or schema.baseline):
        raise DetextError(
            f"Clicks, teachers, baselines and in-batch negatives are for ranking, not {schema.task}."
        )
    if args.in_batch_negatives and (schema.dense or schema.all_sparse or not schema.list_strings):
        raise DetextError(
            "--in_batch_negatives pairs each query with other lists' documents, so it needs a query, and "
            "takes no dense or sparse features. Name only text and id columns."
        )
    for name in schema.auxiliary[: -1 if args.teacher else None]:
        lacking = counts.documents - counts.with_value[name]
        if name == schema.position and 0 < lacking < counts.documents:
            log.warning(
                f"{train.origin}, column {name!r}: {lacking:,} documents have no position, and count as seen."
            )
        elif lacking:
            raise DetextError(
                f"{train.origin}, column {name!r}: {lacking:,} documents lack it. Give each a number."
            )
    if args.has_teacher and counts.documents == counts.records:
        raise DetextError(f"{train.origin}: every list has one document, so a teacher has nothing to order.")
    if not args.has_teacher and not (args.in_batch_negatives and counts.top_label):
        counts.check_learnable(train.origin, RANKING_LOSSES[args.ltr_loss_fn].is_pointwise)


def _check_notes(source: Source, schema: Schema) -> None:
    """Refuses data that lacks a column which only the report reads."""
    for name in schema.notes:
        if not source.counts.with_value.get(name):
            raise DetextError(
                f"{source.origin}, column {name!r}: the report reads it, and no record has it. Add it."
            )


def _describe(source: Source, schema: Schema) -> str:
    counts = source.counts
    size = f" of {counts.documents / counts.records:.1f} documents on average" if schema.ranks else ""
    padding = f"; {counts.padding:,} documents labelled -1 count as padding" if counts.padding else ""
    if source.is_exact:
        return f"{source.count:,} {schema.unit}{size}{padding}."
    return f"about {source.count:,} {schema.unit}{size}, an estimate from a sample of the files{padding}."
