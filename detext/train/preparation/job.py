"""Gets a run ready. Everything that can be checked is checked before `out_dir` is touched."""

import dataclasses
import fnmatch
from dataclasses import dataclass, field
from typing import Any

from detext import storage
from detext.args import DetextArg, groups
from detext.args.defaults import SMALL_CNN, with_defaults
from detext.args.flag import flags_of, narrow
from detext.args.metric_names import AGREEMENT
from detext.args.rules import warn_of_idle_flags
from detext.console import log
from detext.errors import DetextError
from detext.ingest import names
from detext.ingest.inputs.input import Input
from detext.ingest.role_display import report_roles
from detext.ingest.roles import Roles, find_roles
from detext.model import weights
from detext.model.scorer import Scorer
from detext.objectives.metrics import is_graded
from detext.pipeline.feeds import Feed, precomputed
from detext.spec import model_json
from detext.spec.model_spec import ModelSpec, uses_lexical
from detext.spec.stored_flags import encode_flags
from detext.train import provenance
from detext.train.checkpoints import Checkpoint
from detext.train.plan import Plan, Position
from detext.train.preparation.datasets import (
    Datasets,
    chooses_by_agreement,
    open_datasets,
    warn_of_unknown_ids,
)
from detext.train.preparation.new_model import new_model
from detext.train.preparation.teacher import Teacher, TeacherConfig
from detext.train.run_directory import METRICS, RunDirectory

_MOST_SIGNALS = 1 << 30  # Each takes four bytes in the scratch folder.
_DATA_FLAGS = ("train_file", "dev_file", "test_file", "queries_file", "corpus_file", "run_file")
_MODEL_GROUPS = (groups.ColumnArgs, groups.VocabularyArgs, groups.EncoderArgs, groups.ScorerArgs)
_FREE_TO_CHANGE = (
    *("dropout", "rnn_dropout", "use_bert_dropout", "we_trainable", "we_trainable_for_id_ftr"),
    *("baseline_column_name", "slice_column_names", "teacher_score_column_name"),
)
# The flags that must not change on resuming. The seed is one, because it fixes the held-out dev set.
_MODEL_FLAGS = [
    *(name for group in _MODEL_GROUPS for name in flags_of(group) if name not in _FREE_TO_CHANGE),
    *("optimizer", "random_seed", "propensity_file", "use_teacher_embeddings"),
]
# The flags that matter only after training. The others are not recorded for a run that takes no step.
_MEASURING_FLAGS = (
    *("dev_file", "test_file", "out_dir", "resume_training", "report", "pmetric", "all_metrics"),
    *("test_batch_size", "num_eval_steps", "baseline_column_name", "slice_column_names"),
    *flags_of(groups.InputArgs),
)


@dataclass
class Job:
    """Everything that training needs: the model, the data, the teacher and the starting state."""

    scorer: Scorer
    data: Datasets
    teacher: Teacher
    start: Checkpoint  # The state that training starts from.
    scratch: str
    is_resumed: bool = False
    record: list[provenance.Entry] = field(default_factory=list)  # What a resumed run has read before.
    _feeds: dict[str, Feed] = field(default_factory=dict)

    @property
    def args(self) -> DetextArg:
        return self.scorer.spec.args

    @property
    def lists(self) -> int:
        """The number of training lists."""
        return self.data.training.count

    def feed(self, split: str) -> Feed:
        """Returns the data set "train", "dev" or "test". Its signals are computed once, where that pays."""
        if split not in self._feeds:
            scorer, source = self.scorer, self.data.by_name()[split]
            feed, layout = scorer.feed(source), scorer.batch_spec.features
            # BERT dwarfs that work, in-batch negatives make new pairs, and huge data would fill the disk.
            is_idle = self.args.ftr_ext == "bert" or (self.args.in_batch_negatives and split == "train")
            is_huge = not source.is_exact or source.census.documents * layout.lexical.shape[1] > _MOST_SIGNALS
            if scorer.schema.ranks and uses_lexical(self.args, scorer.schema) and not (is_idle or is_huge):
                feed = precomputed(feed, layout, scorer.featurizer.scaled, self.scratch)
            self._feeds[split] = feed
        return self._feeds[split]

    @property
    def position(self) -> Position:
        return Position(self.start.step, self.start.metadata.get("lists", 0))


def prepare(given: DetextArg, run: RunDirectory, scratch: str) -> Job:
    """Returns the chief's job, new or resumed, after reading and checking the data and side files.

    `scratch` is a local folder for the converted data.
    """
    job = None
    if given.resume_training and not run.is_half_cleared():
        job = _resumed(given, run, scratch) if storage.exists(run.model_json) else None
        if job is None:
            run.check_has_no_model()
    job = job or _new(given, scratch)
    for source in filter(None, (job.data.dev, job.data.test)):
        source.census.check_measurable(source.origin, job.args.pmetric, is_graded(job.args.pmetric))
    if job.args.pmetric == AGREEMENT and not (
        job.args.teacher or job.data.dev.census.with_signal[job.args.teacher_score_column_name]
    ):
        raise DetextError(
            f"{job.data.dev.origin} has neither labels above 0 nor the teacher's scores. Add one."
        )
    warn_of_unknown_ids(job.data, job.scorer.spec)
    warn_of_idle_flags(given, job.args)
    return job


def start_run(job: Job, plan: Plan, run: RunDirectory, command: str, is_shared: bool) -> None:
    """Clears `out_dir` or readies it for resuming, and writes `hparams` and the model spec.

    This is the run's first change to `out_dir`. With `is_shared`, it also saves a new run's starting
    checkpoint for the other trainers to read.
    """
    will_train = not job.is_resumed or _has_steps_left(job, plan, run)
    entries = provenance.entries_of(job.args, job.data.by_name(), job.start.step)
    if job.is_resumed:
        record = provenance.continued(job.record, entries, will_train)
        run.remove_results()
        # Flags that shape the model need not be given again, so the earlier commands are kept too.
        command = "\n".join(dict.fromkeys([*run.commands().splitlines(), *[command] * will_train]))
        log.info(f"Resuming from step {job.start.step:,}.")
    else:
        record = entries + provenance.side_entries(job.args)
        run.clear(spares_others=job.args.resume_training)
    if job.args.profile_steps and not job.start.step < job.args.profile_steps[1] <= plan.steps:
        log.warning(
            f"--profile_steps: this run takes only the steps {job.start.step + 1:,} to {plan.steps:,}."
        )
    planned = {
        "num_epochs": plan.epochs,
        "num_train_steps": plan.steps,
        "num_warmup_steps": plan.warmup_steps,
        "steps_per_eval": plan.steps_per_eval,
        "steps_per_stats": plan.steps_per_stats,
    }
    flags = encode_flags(job.args) | planned
    if not will_train:
        log.info("The run has no step left to take, so its model is only measured again.")
        flags |= _as_trained(flags, run)
        trained_on = provenance.latest(record, provenance.TRAIN)
        job.scorer.spec.args = job.args.replace(
            train_file=(trained_on and trained_on.path) or job.args.train_file
        )
        flags["train_file"] = job.args.train_file
    facts = {"class_names": job.scorer.schema.class_names, "command": command}
    run.write_hparams(flags | facts | {"data": list(map(dataclasses.asdict, record))})
    job.teacher.save(run)
    storage.write_bytes(run.model_json, model_json.encode(job.scorer.spec))
    if not job.is_resumed:
        run.table.keep(job.start.weights)
        if is_shared or not plan.steps:
            run.checkpoints.save(job.start)


def load_job(given: DetextArg, run: RunDirectory, scratch: str, start: Checkpoint | None = None) -> Job:
    """Returns the chief's job for another task, on its own paths to the data. An evaluator has no `start`."""
    spec = _stored_spec(run)
    args = spec.args.replace(**{flag: getattr(given, flag) for flag in _DATA_FLAGS})
    teacher = Teacher.of_run(narrow(args, TeacherConfig), run)
    data = open_datasets(args, spec.schema, scratch, teacher, needs_train=start is not None or args.trees)
    return Job(Scorer(spec), data, teacher, start or Checkpoint(0, {}, {}), scratch)


def _has_steps_left(job: Job, plan: Plan, run: RunDirectory) -> bool:
    """Whether a resumed run has neither reached the end of its plan nor stopped early."""
    step, patience = job.start.step, job.args.early_stopping_patience * plan.steps_per_eval
    # An evaluation that was still due might find a new best, unless the run has written its metrics.
    has_ended = plan.evaluates_after(step) and storage.exists(run.join(METRICS))
    has_stopped = patience and has_ended and step - max(run.best.steps(), default=step) >= patience
    return step < plan.steps and not has_stopped


def _as_trained(flags: dict[str, Any], run: RunDirectory) -> dict[str, Any]:
    """Returns the recorded values of those `flags` that take effect only in training."""
    return {
        name: value for name, value in run.hparams().items() if name in flags and name not in _MEASURING_FLAGS
    }


def _new(given: DetextArg, scratch: str) -> Job:
    train = Input.of(given.train_file, "train_file", given)
    roles = find_roles(train)
    args, schema = given.replace(**vars(roles.args)), roles.schema
    report_roles(roles)
    teacher = Teacher(narrow(args, TeacherConfig))
    data = open_datasets(args, schema, scratch, teacher, train)
    words = teacher.words(data.training) if args.use_teacher_embeddings else None
    spec, from_files = new_model(_with_pmetric(args, data), schema, data.training, words, train)
    scorer = Scorer(spec)
    weights.overlay(scorer.variables, from_files)
    return Job(scorer, data, teacher, Checkpoint(0, weights.read(scorer.variables), {}), scratch)


def _with_pmetric(args: DetextArg, data: Datasets) -> DetextArg:
    return args.replace(pmetric=AGREEMENT) if chooses_by_agreement(args, data.dev) else args


def _stored_spec(run: RunDirectory) -> ModelSpec:
    return model_json.decode(storage.read_bytes(run.model_json), run.model_json)


def _resumed(given: DetextArg, run: RunDirectory, scratch: str) -> Job | None:
    """Returns the job that continues the run, or None if the run has no checkpoint."""
    stored = _stored_spec(run)
    was = vars(stored.args)
    unset = [name for name in _MODEL_FLAGS if getattr(given, name) in (None, [])]
    # These have a plain default, which the run replaced unless the command named its own network.
    unset += [name for name in SMALL_CNN if was["all_columns"] and was["trees"] and given.trees is None]
    args = given.replace(**{name: was[name] for name in unset})
    if was["all_columns"]:  # The run found more columns than these flags had named.
        found = (*names.FEATURES, "column_roles")
        args = args.replace(**{name: was[name] for name in found if {*getattr(args, name)} <= {*was[name]}})
    matched = {
        flag: [
            column
            for pattern in getattr(args, flag)
            for column in fnmatch.filter(was[flag], pattern) or [pattern]
        ]
        for flag in names.FEATURES
    }
    record = provenance.stored_entries(run) or provenance.inferred_entries(run, stored.args, args)
    args = args.replace(**matched, **provenance.moved_side_files(record, args))
    if args.task_type == groups.BINARY and args.num_classes == 1:  # DeText takes 1 and 2 to mean the same.
        args = args.replace(num_classes=2)
    if changed := [name for name in _MODEL_FLAGS if getattr(args, name) != was[name]]:
        differences = "; ".join(
            f"--{name} was {was[name]!r} and is {getattr(args, name)!r}" for name in changed
        )
        raise DetextError(
            f"Cannot resume {run.path}: {differences}. Restore these, or use another --out_dir."
        )
    checkpoint = run.checkpoints.newest()
    if checkpoint is None:
        if run.checkpoints.steps():
            raise DetextError(f"Every checkpoint in {run.path} is damaged. Restore one, or train anew.")
        return None
    schema, teacher = (
        dataclasses.replace(stored, args=args).schema,
        Teacher.of_run(narrow(args, TeacherConfig), run),
    )
    report_roles(Roles(args, schema, [], {}))
    data = open_datasets(args, schema, scratch, teacher)
    args = with_defaults(
        _with_pmetric(args, data), data.training.census.documents / data.training.census.records
    )
    scorer = Scorer(dataclasses.replace(stored, args=args))
    return Job(scorer, data, teacher, checkpoint, scratch, is_resumed=True, record=record)
