"""The training loop: it takes steps, and at the plan's intervals logs, evaluates and saves."""

import contextlib
import itertools
import math
import signal
import time
from collections.abc import Generator, Iterator

import numpy as np

from detext import memory
from detext.args.flag import narrow
from detext.args.groups import OptimizerArgs
from detext.cluster.layout import EVALUATOR
from detext.console import SHOWN_BY_BAR, log, progress_bar
from detext.errors import DetextError, Interrupted
from detext.model import weights
from detext.model.encoders.encoder import Setting
from detext.model.ranker import Ranker
from detext.objectives.losses import LossConfig
from detext.pipeline.batch import Batch
from detext.pipeline.source import Share
from detext.spec.weights import Weights
from detext.train.context import Context
from detext.train.loop.batches import BatchConfig, training_batches
from detext.train.loop.meter import Meter
from detext.train.loop.model_selection import ModelSelection
from detext.train.loop.profiler import Profiler
from detext.train.loop.step import Outcome, Step, StepConfig
from detext.train.plan import Plan, Position
from detext.train.preparation.job import Job
from detext.train.run_directory.checkpoints import Checkpoint

_INPUT_BOUND = 0.3  # A run that waits for input more than this share of the time gets a warning.


class Trainer:
    """Builds the model on the replicas, restores its state, and runs the training loop."""

    def __init__(
        self, job: Job, plan: Plan, context: Context, selection: ModelSelection | None, saves: bool = True
    ) -> None:
        """`selection` is None if a separate evaluator task evaluates. A fold or a trial `saves` nothing."""
        self._job, self._plan, self._selection, self._saves = job, plan, selection, saves
        job.feeds["train"]  # It may take long, so it comes before the trainers wait for each other.
        self._context, self._team, self._replicas = context, context.team, context.replicas
        setting = Setting(job.args.precision, self._replicas.table_parts, _settles_most_texts(job))
        with self._team.synchronizing("the model to be built", can_be_slow=True):
            with self._replicas.scope():
                model = Ranker(job.scorer.spec, setting)
            config = _step_config(job, plan.lists_per_step // self._replicas.count)
            self._step = Step(config, model, self._replicas, job.scorer.batch_spec)
            self._restore(job.hand_over_weights())
        for name, parts in self._step.variables.items():
            if len(parts) > 1:
                log.info(f"The table {name} is split over {len(parts)} servers.")
        self.position = job.position
        self.meter = Meter(job.start.metadata.get("lists_per_second", 0.0))
        self._signal = 0  # All trainers agree on this and on _is_out_of_patience.
        self._is_out_of_patience = False
        self._has_warned_of_input = False

    def train(self) -> None:
        """Trains until the plan ends or early stopping applies. On a signal it saves, then raises."""
        plan, batches = self._plan, self._batches()
        first = self.position.step
        if not plan.steps or (first and plan.evaluates_after(first)):
            self._evaluate()  # The run may have ended between a checkpoint and its evaluation.
        traced = self._job.args.profile_steps if self._saves and self._replicas.rank == 0 else []
        with (
            contextlib.closing(batches),
            self._context.interrupts.held(),
            progress_bar(first, plan.steps) as show,
            Profiler(traced, self._context.run) as profiler,
        ):
            while self.position.step < plan.steps and not self._is_out_of_patience:
                with profiler.step(self.position.step + 1):
                    self._advance(batches)
                step = self.position.step
                is_due = plan.evaluates_after(step) or self._is_out_of_patience
                if step % plan.steps_per_stats == 0 or step == plan.steps:
                    self._report()
                if self._saves and (is_due or self._signal):
                    self._save()
                if self._signal:
                    received = self._context.interrupts.received or self._signal
                    raise Interrupted(received, step if self._saves else None)
                if is_due:
                    self._evaluate()
                show(step, self.meter.note(self._job.scorer.schema.unit))
        if self.position.step < plan.steps:
            patience = self._job.args.early_stopping_patience
            log.info(f"Stopped early: no better {self._job.pmetric} in {patience} evaluations.")

    def _batches(self) -> Generator[Batch, None, None]:
        job, replicas = self._job, self._replicas
        share = Share(replicas.rank, replicas.trainers, self._step.batches)
        config = narrow(job.args, BatchConfig, loss=narrow(job.args, LossConfig))
        return training_batches(config, job.feeds["train"], job.scorer, self.position, share)

    def _advance(self, batches: Iterator[Batch]) -> None:
        (step, lists), team = self.position, self._team
        received = self._context.interrupts.received or team.anyone_noted("signal")
        stop = (
            received == signal.SIGINT,
            received in (signal.SIGTERM, signal.SIGHUP),
            bool(team.heard(EVALUATOR, "is_out_of_patience")),
        )
        what, is_first = f"step {step + 1:,}", step == self._job.start.step
        if is_first:
            self._step.trace()
        start = time.perf_counter()
        # The first batch may take any time: it follows all the data that a resumed run has read before.
        with contextlib.nullcontext() if is_first else team.synchronizing(what):
            own = list(itertools.islice(batches, self._step.batches))
        waited = time.perf_counter() - start
        with team.synchronizing(what, can_be_slow=is_first):
            outcomes = self._step.submit(own, step, self._plan.rate_factor(step), stop)
        self._account(outcomes)
        self.position = Position(step + 1, lists + self._plan.lists_per_step)
        self.meter.tick(self._plan.lists_per_step, waited)

    def _account(self, outcomes: list[Outcome]) -> None:
        """Records the losses and stop requests of finished steps, and raises if training has diverged."""
        for outcome in outcomes:
            if not math.isfinite(outcome.loss_total + outcome.gradient_norm):
                raise self._diverged()
            self.meter.add_loss(outcome.loss_total, outcome.loss_count)
            self._is_out_of_patience |= bool(outcome.out_of_patience)
            self._signal = (
                signal.SIGINT if outcome.sigints else signal.SIGTERM if outcome.sigterms else self._signal
            )

    def _drain(self) -> None:
        is_early = self.position.step - self._job.start.step <= 100  # Each worker compiles its first step.
        with self._team.synchronizing("the steps that are running", can_be_slow=is_early):
            self._account(self._step.drain())

    def _report(self) -> None:
        self._drain()
        step, unit = self.position.step, self._job.scorer.schema.unit
        log.info(f"Step {step:,}/{self._plan.steps:,}: {self.meter.note(unit)}", extra=SHOWN_BY_BAR)
        if self.meter.waiting_share > _INPUT_BOUND and not self._has_warned_of_input:
            self._has_warned_of_input = True
            log.warning(
                f"Input is the bottleneck: training waits for it {self.meter.waiting_share:.0%} of the time. "
                "More cores, a nearer store or shorter texts would help, and a faster device would not."
            )
        rate = self._job.args.learning_rate * self._plan.rate_factor(step - 1)
        self._context.run_log.scalars("train", step, {**self.meter.close_window(), "learning_rate": rate})

    def _save(self) -> None:
        self._drain()
        with self.meter.paused():
            memory.release_freed_blocks()
            if self._replicas.rank == 0:
                state = self._read(self._step.variables | self._step.optimizer.state())
                if not all(np.isfinite(values).all() for values in state.values()):
                    raise self._diverged()
                metadata = {"lists": self.position.lists, "lists_per_second": self.meter.overall_rate}
                with self._team.while_saving():
                    self._context.run.checkpoints.save(Checkpoint(self.position.step, state, metadata))
            with self._team.synchronizing("a checkpoint", can_be_slow=True):
                self._replicas.gather({})  # No trainer goes on, or leaves, before the state is safe.

    def _read(self, variables: weights.Variables) -> Weights:
        with self._team.synchronizing("the weights", can_be_slow=True):
            return weights.read(variables)

    def _evaluate(self) -> None:
        """Evaluates the current weights, or tells the evaluator task that their checkpoint is ready.

        The step is saved by now, so a signal need not wait for the evaluation.
        """
        step, selection = self.position.step, self._selection
        if selection is None:
            self._team.note(saved=step)
            return
        with self.meter.paused(), self._context.interrupts.held(False):
            if selection.best is None or selection.best.step < step:
                selection.consider(step, self._read(self._step.variables))
        self._is_out_of_patience = selection.is_out_of_patience(step)

    def _restore(self, state: Weights) -> None:
        weights.assign(self._step.variables, state)
        # A new run has no optimizer state yet, and nor has a weight that was frozen until now.
        weights.assign(
            {name: parts for name, parts in self._step.optimizer.state().items() if name in state}, state
        )

    def _diverged(self) -> DetextError:
        return DetextError(
            f"The loss stopped being finite near step {self.position.step + 1:,}, and nothing was saved from "
            "that state. Lower --learning_rate, or check the labels, weights and features for huge values."
        )


def _settles_most_texts(job: Job) -> bool:
    """Whether it pays to read each batch twice: a pretrained ranker meets lists that are mostly negatives."""
    args, schema, deep = job.args, job.scorer.schema, job.scorer.model.deep
    if not (deep and deep.has_pretrained_score) or deep.reads_tokens:
        return False
    # Dropout would differ between the passes, and a teacher and in-batch negatives move every text.
    if args.use_bert_dropout or args.has_teacher or args.in_batch_negatives:
        return False
    if schema.weight or schema.auxiliary or args.task_weights:  # A text of little weight would seem settled.
        return False
    counts, size = job.data.training.counts, job.data.training.list_size
    return 4 * counts.positives / counts.records <= min(size, args.max_list_size or size)


def _step_config(job: Job, lists: int) -> StepConfig:
    """`lists` is a replica's share of a step. One that stands in for a cluster accumulates more batches."""
    args = job.args
    loss, optimizer = narrow(args, LossConfig), narrow(args, OptimizerArgs)
    return narrow(
        args,
        StepConfig,
        loss=loss,
        optimizer=optimizer,
        has_transformer=args.ftr_ext == "bert",
        gradient_accumulation_steps=lists // args.train_batch_size,
    )
