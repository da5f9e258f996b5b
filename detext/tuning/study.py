"""The Optuna study in `out_dir`, through which any number of processes share one search.

A process holds a lock for as long as its trial runs, and the system frees that if it dies. So a trial that
is marked as running and has no lock was killed, and is run again.
"""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.storages.journal import JournalStorage
from optuna.trial import FrozenTrial, TrialState

from detext import storage
from detext.errors import DetextError
from detext.migrations import stamped, upgrade
from detext.train.run_directory import provenance
from detext.train.run_directory.directory import STUDY, TUNING, RunDirectory
from detext.tuning.journal import Journal
from detext.tuning.locks import awaited, try_lock
from detext.tuning.space import Space

_EXCUSE = ".stopped"
_RANDOM_TRIALS, _UNPRUNED_TRIALS = 8, 4
# The worse half of the trials ends at each of these steps. The median of the complete trials would not do as
# the bar: it rises with each one that passes it, until nearly none does.
_FIRST_RUNG, _LAST_RUNG = 3, 6


@dataclass(frozen=True, kw_only=True)
class Budget:
    """When a search ends. Both limits cover all the commands that have worked on it."""

    num_trials: int | None
    max_minutes: float | None


class Study:
    """Hands out the trials of a search until its budget is spent. The first is the default."""

    def __init__(
        self, run: RunDirectory, space: Space, recipe: dict[str, Any], budget: Budget, seed: int
    ) -> None:
        """`recipe` has the flags and the data, which must be those that the study began with."""
        self._run, self._space, self._budget, self._seed = run, space, budget, seed
        path, self._study = run.join(TUNING, STUDY), _opened(run)
        ranges = [f"{name}={_typed(one)}" for name, one in space.ranges.items()]
        stored = upgrade("study", self.agreed("recipe", stamped(recipe | {"ranges": ranges})), path)
        if changed := provenance.changes(stored, recipe | {"ranges": ranges}):
            raise DetextError(
                f"{run.path} holds another search: {changed}. Restore these to continue it. "
                f"For a new one, name another --out_dir, or remove {run.join(TUNING)}."
            )

    def exclusively(self) -> contextlib.AbstractContextManager[None]:
        """Waits until no other process of the search is in such a block."""
        return awaited(_lock(self._run, "study"))

    def agreed(self, name: str, value: Any) -> Any:
        """Returns the value that the first process to ask has stored under this name."""
        with self.exclusively():
            if name not in self._study.user_attrs:
                self._study.set_user_attr(name, value)
        return self._study.user_attrs[name]

    def finished(self) -> list[FrozenTrial]:
        """Returns the trials that came to an end of their own, whether complete, pruned or refused."""
        return [one for one in self._timed() if one.state != TrialState.FAIL or "error" in one.user_attrs]

    def seconds_left(self) -> float:
        """Returns the time left. Trials that ran side by side count once, and killed ones not at all."""
        if self._budget.max_minutes is None:
            return float("inf")
        running = self._study.get_trials(deepcopy=False, states=[TrialState.RUNNING])
        spans = [(_start(one), one.user_attrs["seconds"]) for one in self._timed()]
        spans += [(_start(one), time.time() - _start(one)) for one in running]
        spent = reached = 0.0
        for start, seconds in sorted(spans):
            spent += max(0.0, start + seconds - max(start, reached))
            reached = max(reached, start + seconds)
        return 60 * self._budget.max_minutes - spent

    def trials(self) -> Iterator[optuna.Trial]:
        """Yields each trial that this process is to run and `tell`. It ends once no process has one left."""
        while True:
            with contextlib.ExitStack() as held:
                with self.exclusively():
                    alive = self._alive()
                    if trial := self._next(alive):
                        try_lock(held, _lock(self._run, f"trial-{trial.number}"))
                if trial:
                    yield trial
                elif alive:
                    time.sleep(0.5)
                else:
                    return

    def tell(self, trial: optuna.Trial, state: TrialState, facts: dict[str, Any]) -> None:
        """Ends a trial. The `facts` of a complete one have its `value`."""
        with self.exclusively():  # Or a process that has seen it running would find its lock free.
            for name, fact in (facts | {"seconds": time.time() - _start(trial)}).items():
                trial.set_user_attr(name, fact)
            self._study.tell(trial, facts["value"] if state == TrialState.COMPLETE else None, state)

    def postpone(self, trial: optuna.Trial) -> None:
        """Ends a trial for which the time ran out. It is the first that a larger budget runs."""
        self.tell(trial, TrialState.FAIL, {})
        self._study.enqueue_trial(trial.params)

    @contextlib.contextmanager
    def excusing(self) -> Iterator[None]:
        """If a signal or a full disk ends the block, that is not held against the trial that was running."""
        try:
            yield
        except (KeyboardInterrupt, DetextError, OSError):
            with contextlib.suppress(DetextError):  # An empty file fits where the journal may not grow.
                storage.open_append(self._run.join(TUNING, _EXCUSE)).close()
            raise

    def _timed(self) -> list[FrozenTrial]:
        """Returns the trials that have ended, without the killed ones."""
        trials = self._study.get_trials(deepcopy=False)
        return [one for one in trials if "seconds" in one.user_attrs and one.state.is_finished()]

    def _alive(self) -> list[FrozenTrial]:
        """Returns the trials that are running, after putting the killed ones back in the queue."""
        alive, excuse = [], self._run.join(TUNING, _EXCUSE)
        is_excused = storage.exists(excuse)
        for trial in self._study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
            with contextlib.ExitStack() as stack:
                if not try_lock(stack, _lock(self._run, f"trial-{trial.number}")):
                    alive.append(trial)
                    continue
            self._study.tell(trial.number, state=TrialState.FAIL)
            if trial.user_attrs.get("is_repeated") and not is_excused:
                self._give_up(trial)
            elif not is_default(trial):
                self._study.enqueue_trial(trial.params, {"is_repeated": not is_excused})
        if is_excused:
            storage.remove(excuse)
        return alive

    def _give_up(self, trial: FrozenTrial) -> None:
        """Records a trial that was killed twice. It may be the cause, as one that takes all the memory is."""
        facts = {"flags": {}, "seconds": 0.0, "error": "its process was ended twice"}
        self._study.add_trial(
            optuna.trial.create_trial(
                state=TrialState.FAIL,
                params=trial.params,
                distributions=trial.distributions,
                user_attrs=facts,
            )
        )

    def _next(self, alive: list[FrozenTrial]) -> optuna.Trial | None:
        known = self.finished()
        # Seeded by the trial's number, so that a resumed or a second process does not repeat the draws.
        seed = (self._seed + len(self._study.get_trials(deepcopy=False))) % 2**32
        self._study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, seed=seed, constant_liar=True
        )
        if not any(map(is_default, known + alive)):
            return self._default()
        most = min(self._budget.num_trials or float("inf"), self._space.size + (not self._space.has_default))
        if len(known) + len(alive) >= most or self.seconds_left() <= 0:
            return None
        self._skip_repeats(known + alive)
        return self._study.ask(self._space.distributions)

    def _skip_repeats(self, tried: list[FrozenTrial]) -> None:
        """Queues a new combination if there are so few that a sampler would repeat itself."""
        if not self._study.get_trials(deepcopy=False, states=[TrialState.WAITING]):
            for params in self._space.combinations(self._seed):
                if all(params != trial.params for trial in tried):
                    return self._study.enqueue_trial(params)
        return None

    def _default(self) -> optuna.Trial:
        params = self._space.default_params()
        for _ in self._study.get_trials(deepcopy=False, states=[TrialState.WAITING]):  # It goes first.
            self._study.tell(self._study.ask(), state=TrialState.FAIL)
        self._study.enqueue_trial(params, {"is_default": True})
        return self._study.ask({name: self._space.distributions[name] for name in params})


def stored_recipe(run: RunDirectory) -> dict[str, Any]:
    """Returns the flags and the format with which the search in `run` began; {} for a new one."""
    has_begun = storage.exists(run.join(TUNING, STUDY))
    return dict(_opened(run).user_attrs.get("recipe", {})) if has_begun else {}


def is_default(trial: FrozenTrial | optuna.Trial) -> bool:
    return bool(trial.user_attrs.get("is_default"))


def lags(trial: optuna.Trial, value: float, step: int) -> bool:
    """Whether to prune a trial that has reached `value` by this evaluation or fold."""
    if step > _LAST_RUNG:
        return False
    trial.report(value, step)
    return trial.should_prune() and trial.number >= _UNPRUNED_TRIALS and not is_default(trial)


def _lock(run: RunDirectory, name: str) -> str:
    return run.join(TUNING, f".{name}.lock")


def _opened(run: RunDirectory) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    path = run.join(TUNING, STUDY)
    storage.open_append(path).close()
    pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=_FIRST_RUNG, reduction_factor=2)
    with awaited(_lock(run, "study")):
        try:
            journal = JournalStorage(Journal(path, _lock(run, "journal")))
            if not journal.get_all_studies():  # load_if_exists would write to the journal either way.
                optuna.create_study(storage=journal, study_name="detext", direction="maximize")
            return optuna.load_study(study_name="detext", storage=journal, pruner=pruner)
        except (ValueError, KeyError, TypeError, AssertionError) as error:
            raise DetextError(
                f"{path} is damaged. Restore it, or delete its lines from the damaged one on: "
                "the trials before that are kept."
            ) from error


def _start(trial: FrozenTrial | optuna.Trial) -> float:
    assert trial.datetime_start
    return trial.datetime_start.timestamp()


def _typed(allowed: Any) -> str:
    return (":" if isinstance(allowed, tuple) else ",").join(map(str, allowed))
