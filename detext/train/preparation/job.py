"""Gets a run ready. Everything that can be checked is checked before `out_dir` is touched."""

import contextlib
import dataclasses
import functools
from dataclasses import dataclass

from detext import storage
from detext.args import DetextArg
from detext.args.defaults import leaves_network_open, with_defaults
from detext.args.flag import narrow
from detext.args.metric_names import AGREEMENT
from detext.args.rules import warn_of_idle_flags
from detext.console import log
from detext.errors import DetextError, brief
from detext.export.saved_model.exporter import Exporter
from detext.export.stored import Stored
from detext.ingest.inputs.input import Input
from detext.ingest.records.empty_columns import check_filled, trained_shares
from detext.ingest.roles.display import report_roles
from detext.ingest.roles.inference import CONTEXT, Roles, columns_in_use, find_roles, with_time_and_position
from detext.model import weights
from detext.model.scorer import Scorer
from detext.objectives.metrics import is_graded
from detext.pipeline.feeds import Feeds
from detext.spec import model_json
from detext.spec.model_spec import ModelSpec, is_trees_alone, uses_lexical
from detext.spec.profile import Profile
from detext.spec.weights import Weights
from detext.train.plan import Position
from detext.train.preparation.datasets import (
    Datasets,
    add_learned,
    check_has_negatives,
    chooses_by_agreement,
    open_datasets,
    training_profile,
    warn_of_unknown_ids,
)
from detext.train.preparation.model_flags import check_resumes, inherited_flags, resumed_flags
from detext.train.preparation.new_model import new_model
from detext.train.preparation.statistics import TrainingStatistics
from detext.train.preparation.teacher import Teacher, TeacherConfig
from detext.train.preparation.trees import Trees
from detext.train.preparation.warm_start import (
    find_earlier,
    grown_model,
    learned_by,
    read_earlier,
    warn_of_new_scales,
    warn_of_unknown_past,
)
from detext.train.run_directory import provenance
from detext.train.run_directory.checkpoints import Checkpoint
from detext.train.run_directory.directory import RunDirectory

_DATA_FLAGS = ("train_file", "dev_file", "test_file", "queries_file", "corpus_file", "run_file")


@dataclass(frozen=True)
class Setup:
    """What a new model is made from. Trials replace the flags, and folds the data."""

    args: DetextArg  # With the columns' roles. The other defaults may still be open.
    data: Datasets
    teacher: Teacher
    statistics: TrainingStatistics
    earlier: Stored | None = None  # The model of --init_from, if it has been read.


class Job:
    """Everything that training needs: the model, the data, the teacher and the starting state."""

    def __init__(self, feeds: Feeds, setup: Setup, scratch: str, trees: Trees | None = None) -> None:
        self.feeds, self.setup, self.scratch, self.trees = feeds, setup, scratch, trees or Trees(feeds)
        self.scorer = Scorer(feeds.spec, featurizer=feeds.featurizer)
        self.start = Checkpoint(0, {}, {})  # The state that training starts from.
        self.is_resumed = False
        self.record: list[provenance.Entry] = []  # What a resumed run has read before.

    @classmethod
    def reopened(
        cls, spec: ModelSpec, args: DetextArg, data: Datasets, teacher: Teacher, scratch: str
    ) -> "Job":
        """Returns the job of a run that has begun. `args` has this task's paths to the data."""
        train = Input.of(args.train_file, "train_file", args) if args.num_folds else None
        statistics = TrainingStatistics(data.train or data.choosing, spec.schema, args.random_seed, train)
        return cls(Feeds(spec, data.by_name()), Setup(args, data, teacher, statistics), scratch)

    @property
    def args(self) -> DetextArg:
        return self.scorer.spec.args

    @property
    def data(self) -> Datasets:
        return self.setup.data

    @property
    def pmetric(self) -> str:
        """The name of the metric that picks the best model: --pmetric, corrected if dev has positions."""
        return self.data.choosing.counts.deciding(self.args.pmetric)

    @functools.cached_property
    def earlier(self) -> Stored | None:
        """The model that --init_from names, unless there is none, or it has gone since the run began."""
        return self.setup.earlier or find_earlier(self.args)

    @functools.cached_property
    def exporter(self) -> Exporter:
        """The model's SavedModel, traced."""
        return Exporter(self.scorer)

    @property
    def lists(self) -> int:
        """The number of training lists."""
        return self.data.training.count

    def hand_over_weights(self) -> Weights:
        """Returns the starting weights, and keeps them no longer, as they may take gigabytes."""
        found, self.start = self.start.weights, self.start._replace(weights={})
        return found

    @property
    def position(self) -> Position:
        return Position(self.start.step, self.start.metadata.get("lists", 0))


def prepare(given: DetextArg, run: RunDirectory, scratch: str, cleanup: contextlib.ExitStack) -> Job:
    """Returns the chief's job, new or resumed, after reading and checking the data and side files.

    `scratch` is a local folder for the converted data. `cleanup` stops trees that have begun to grow.
    """
    job = None
    if given.resume_training and not run.is_half_cleared():
        job = _resumed(given, run, scratch) if storage.exists(run.model_json) else None
        if job is None:
            run.check_has_no_model()
    if job is None:
        job = first_job(given, scratch)
        if leaves_network_open(given) and _may_lack_network(job):
            job.trees.start(cleanup)
            job = job if job.trees.need_network() else _without_network(job)
    return job


def load_job(given: DetextArg, run: RunDirectory, scratch: str, start: Checkpoint | None = None) -> Job:
    """Returns the chief's job for another task, on its own paths to the data. An evaluator has no `start`."""
    spec = _stored_spec(run)
    args = spec.args.replace(**{flag: getattr(given, flag) for flag in _DATA_FLAGS})
    teacher = Teacher.of_run(narrow(args, TeacherConfig), run)
    needs_train = start is not None or args.trees
    data = open_datasets(args, spec.schema, scratch, teacher, spec.learned, needs_train=needs_train)
    job = Job.reopened(spec, args, data, teacher, scratch)
    job.start = start or job.start
    return job


def first_job(given: DetextArg, scratch: str, splits_as_format_5: bool = False) -> Job:
    """Returns a new run's job, after reading and checking the data and the side files."""
    train = Input.of(given.train_file, "train_file", given)
    earlier = read_earlier(given) if given.init_from else None
    roles = _inherited_roles(given, earlier, train) if earlier else find_roles(train)
    args, schema = given.replace(**vars(roles.args)), roles.schema
    report_roles(roles)
    teacher = Teacher(narrow(args, TeacherConfig))
    try:
        learned = None if splits_as_format_5 else learned_by(earlier)
        data = open_datasets(args, schema, scratch, teacher, learned, train)
        add_learned(data, learned, schema, args)
        if earlier and data.training.is_exact:
            check_filled(
                data.training.counts, schema, trained_shares(earlier.spec), train.origin, log.warning
            )
    except DetextError as error:
        if not earlier:
            raise
        raise DetextError(f"{error} The data must fit the model of --init_from {given.init_from}.") from error
    if earlier:
        warn_of_unknown_past(args, earlier.spec)
    statistics = TrainingStatistics(data.training, schema, args.random_seed, train)
    job = new_job(Setup(_with_pmetric(args, data), data, teacher, statistics, earlier), scratch)
    job.scorer.spec.outcomes = dict(roles.outcomes)
    profile = add_profile(job)
    if earlier:
        warn_of_new_scales(earlier.spec, profile, train.origin)
    _check(job, given)
    return job


def add_profile(job: Job) -> Profile:
    """Returns the training data's profile. The model takes it, unless it keeps an earlier model's."""
    spec = job.scorer.spec
    profile = training_profile(job.data.training, spec)
    spec.profile = spec.profile or profile
    return profile


def new_job(setup: Setup, scratch: str, is_resolved: bool = False) -> Job:
    """Returns the job of a new model. With `is_resolved`, its flags are those of another job."""
    args, data = setup.args, setup.data
    if args.init_from:
        spec, initial = grown_model(args, setup.earlier or read_earlier(args), setup.statistics)
    else:
        words = setup.teacher.words(data.training) if args.use_teacher_embeddings else None
        spec, initial = new_model(args, setup.statistics, words, is_resolved)
    spec.learned, spec.joined = data.learned, setup.statistics.joined_columns() or spec.joined
    spec.grades = data.training.counts.grades
    job = Job(Feeds(spec, data.by_name()), setup, scratch)
    variables = job.scorer.variables
    if args.init_from:
        weights.assign({name: variables[name] for name in initial}, initial)
    else:
        weights.overlay(variables, initial)
    job.start = Checkpoint(0, weights.read(variables), {})
    return job


def _may_lack_network(job: Job) -> bool:
    """Whether trees could do alone. Only the network learns a position bias, and folds measure a network."""
    spec = job.scorer.spec
    has_trees = spec.args.trees and uses_lexical(spec.args, spec.schema)
    return bool(has_trees and job.data.dev and not (spec.positions or spec.args.num_folds))


def _without_network(job: Job) -> Job:
    """Returns the job of the same trees alone. They go on growing."""
    log.info("A pilot finds that a network would add nothing to the trees. --num_epochs 1 trains one.")
    spec = job.scorer.spec
    spec.args, spec.profile = spec.args.replace(emb_sim_func=["lexical"], num_train_steps=0), None
    spec.vocabularies = dataclasses.replace(spec.vocabularies, tokens=[], ids=[])
    job.feeds.release("train")
    alone = Job(job.feeds, job.setup, job.scratch, job.trees)
    alone.start = Checkpoint(0, weights.read(alone.scorer.variables), {})
    add_profile(alone)
    return alone


def _check(job: Job, given: DetextArg) -> None:
    args, data = job.args, job.data
    for source in filter(None, (data.choosing, data.test)):
        source.counts.check_measurable(source.origin, args.pmetric, is_graded(args.pmetric))
        check_has_negatives(source, args.pmetric)
    if args.pmetric == AGREEMENT and not (
        args.teacher or data.choosing.counts.with_value[args.teacher_score_column_name]
    ):
        raise DetextError(
            f"{data.choosing.origin} has neither labels above 0 nor the teacher's scores. Add one."
        )
    warn_of_unknown_ids(data, job.scorer.spec)
    warn_of_idle_flags(given, args)


def _inherited_roles(given: DetextArg, earlier: Stored, train: Input) -> Roles:
    """Returns the earlier model's roles, since the new data's values might suggest others."""
    old = earlier.spec
    train = train.read_as(given.replace(first_feature=old.args.first_feature))
    rows = train.first_rows()
    own = list(dict.fromkeys(str(name) for row in rows for name in row.values))
    features = old.schema.inputs - {old.schema.label, old.schema.weight, *old.schema.auxiliary}
    present = [*own, *(name for side in train.side_tables() for name in side.first_names)]
    args = inherited_flags(given, old.args, [name for name in present if name not in features])
    sought = {flag: None for flag in CONTEXT if not (getattr(args, flag) or given.is_named(flag))}
    context = with_time_and_position(train.read_as(args.replace(**sought)))
    args = args.replace(**{flag: getattr(context, flag) for flag in CONTEXT})
    schema = dataclasses.replace(old, args=args).schema
    if unused := [name for name in own if name not in (*columns_in_use(schema), *old.outcomes)]:
        log.info(f"The model of --init_from does not read {brief(unused)}. Only a new model could.")
    return Roles(args, schema, [], dict(old.outcomes), old.outcomes)


def _with_pmetric(args: DetextArg, data: Datasets) -> DetextArg:
    return args.replace(pmetric=AGREEMENT) if chooses_by_agreement(args, data.choosing) else args


def _stored_spec(run: RunDirectory) -> ModelSpec:
    return model_json.decode(storage.read_bytes(run.model_json), run.model_json)


def _resumed(given: DetextArg, run: RunDirectory, scratch: str) -> Job | None:
    """Returns the job that continues the run, or None if the run has no checkpoint."""
    stored = _stored_spec(run)
    args = resumed_flags(given, stored.args)
    record = provenance.stored_entries(run) or provenance.inferred_entries(run, stored.args, args)
    args = args.replace(**provenance.moved_side_files(record, args))
    check_resumes(args, stored.args, run.path)
    checkpoint = run.checkpoints.newest()
    if checkpoint is None:
        if run.checkpoints.steps():
            raise DetextError(f"Every checkpoint in {run.path} is damaged. Restore one, or train anew.")
        return None
    schema = dataclasses.replace(stored, args=args).schema
    teacher = Teacher.of_run(narrow(args, TeacherConfig), run)
    report_roles(Roles(args, schema, [], {}))
    data = open_datasets(args, schema, scratch, teacher, stored.learned)
    add_learned(data, stored.learned, schema, args)
    args = with_defaults(_with_pmetric(args, data), data.training.list_size, stored.trains_briefly)
    if is_trees_alone(stored.args) and leaves_network_open(given):
        args = args.replace(num_train_steps=0)
    job = Job.reopened(
        dataclasses.replace(stored, args=args, learned=data.learned), args, data, teacher, scratch
    )
    job.start, job.is_resumed, job.record = checkpoint, True, record
    _check(job, given)
    return job
