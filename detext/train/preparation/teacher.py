"""Adds a teacher's scores to the lists. They are cached in parts, so an interrupted run keeps its work."""

import dataclasses
import functools
import os
import time
from collections.abc import Callable

import numpy as np
import safetensors.numpy

from detext import storage
from detext.args import DetextArg
from detext.console import log
from detext.data.lists import Lists
from detext.errors import DetextError
from detext.export.stored import load_scorer
from detext.ingest import cache, names
from detext.model import weights
from detext.model.scorer import Scorer
from detext.pipeline.source import Source
from detext.spec.schema import Schema
from detext.spec.weights import WORD_TABLE
from detext.train.preparation.new_model import new_model
from detext.train.preparation.statistics import TrainingStatistics
from detext.train.preparation.vocabulary import Vocabulary
from detext.train.run_directory.directory import TEACHER_SCORES, RunDirectory

_DOCUMENTS_IN_PART = 4096
_SECONDS_BETWEEN_LINES = 30


@dataclasses.dataclass(frozen=True, kw_only=True)
class TeacherConfig:
    """The flags that loading and running a teacher needs."""

    teacher: str
    precision: str
    out_dir: str
    CLS: str
    SEP: str


class Teacher:
    """The model named by --teacher, which is loaded only when needed, and the scores that it has given.

    The chief computes the scores and stores them in the run. Other tasks, and a resumed run, read them there.
    """

    def __init__(self, config: TeacherConfig, known: dict[str, np.ndarray] | None = None) -> None:
        self._config, self._known = config, known or {}
        self._scorer: Scorer | None = None

    @classmethod
    def of_run(cls, config: TeacherConfig, run: RunDirectory) -> "Teacher":
        """Returns a teacher that knows the scores which are stored in the run."""
        path = run.join(TEACHER_SCORES)
        return cls(
            config,
            safetensors.numpy.load(storage.read_bytes(path))
            if config.teacher and storage.exists(path)
            else {},
        )

    def save(self, run: RunDirectory) -> None:
        """Stores the scores computed so far in the run."""
        if self._known:
            storage.write_bytes(run.join(TEACHER_SCORES), safetensors.numpy.save(self._known))

    def with_scores(self, source: Source, scratch: str) -> Source:
        """Returns the source with the teacher's scores. A stream is copied under `scratch` for that."""
        size, done, said_at = source.lists_with(_DOCUMENTS_IN_PART), 0, time.monotonic()

        def score(content: str, lists: Callable[[], Lists]) -> np.ndarray:
            nonlocal done, said_at
            if time.monotonic() - said_at > _SECONDS_BETWEEN_LINES:
                log.info(f"The teacher has scored {done:,} of {source.count:,} lists.")
                said_at = time.monotonic()
            done += size
            name = f"{self._config.teacher} {content}"
            if name not in self._known:
                self._known[name] = self._cached_scores(lists(), content, self._load(source))
            return self._known[name]

        return source.with_teacher_scores(score, size, scratch)

    def words(self, source: Source) -> Vocabulary:
        """Returns the teacher's tokens, tokenizer and word embeddings, for --use_teacher_embeddings."""
        scorer = self._load(source)
        if WORD_TABLE not in scorer.variables:
            raise DetextError(
                f"--teacher {self._config.teacher} has no word embeddings. Remove --use_teacher_embeddings."
            )
        [rows] = weights.read({"": scorer.variables[WORD_TABLE]}).values()
        known = scorer.spec.vocabularies
        markers = [] if known.tokenizer else dict.fromkeys([self._config.CLS, self._config.SEP])
        tokens = known.tokens + [marker for marker in markers if marker not in known.tokens]
        return Vocabulary(tokens, rows[: len(known.tokens)], known.tokenizer)

    def _cached_scores(self, lists: Lists, content: str, scorer: Scorer) -> np.ndarray:
        key = cache.key_of(self._identity, content)
        with storage.scratch_folder() as folder:
            path = os.path.join(folder, "scores")
            if cache.fetch(key, folder) is None:
                batches = lists.batches(scorer.spec.args.test_batch_size)
                np.concatenate([scorer.outputs(batch)[:, 0] for batch in batches]).tofile(path)
                cache.keep(key, folder, {})
            return np.fromfile(path, np.float32)

    @functools.cached_property
    def _identity(self) -> list[object]:
        """The teacher's part of a cache key: all that its scores depend on, besides the records."""
        assert self._scorer
        schema = self._scorer.schema
        return [self._scorer.fingerprint(), schema.list_strings, schema.doc_strings, self._config.precision]

    def _load(self, source: Source) -> Scorer:
        if self._scorer is None:
            name, schema = self._config.teacher, source.counts.schema
            log.info(f"The teacher, {name}, scores the lists. What it has scored before is not scored again.")
            is_run = any(storage.exists(storage.join(name, part)) for part in ("hparams", "saved_model.pb"))
            self._scorer = _of_run(self._config, schema) if is_run else _of_hub(self._config, source)
        return self._scorer


def _of_run(config: TeacherConfig, student: Schema) -> Scorer:
    """Loads a teacher from another run, and checks that the student reads every column that it needs."""
    RunDirectory(config.out_dir).check_is_apart(config.teacher, "teacher")
    scorer = load_scorer(config.teacher, config.precision)
    schema = scorer.schema
    if not schema.ranks:
        raise DetextError(f"--teacher {config.teacher} is a classifier. Name a ranker.")
    lacking = {*schema.list_strings, schema.task_id} - {*student.list_strings, student.task_id, ""}
    lacking |= {*schema.doc_strings} - {*student.doc_strings}
    lacking |= {
        name
        for name, _ in (schema.dense | schema.all_sparse).items()
        - (student.dense | student.all_sparse).items()
    }
    if lacking:
        raise DetextError(
            f"--teacher {config.teacher} reads {sorted(lacking)}, which this run does not read alike. Name "
            "those here too, or score with detext predict and give --teacher_score_column_name."
        )
    return scorer


def _of_hub(config: TeacherConfig, source: Source) -> Scorer:
    """Builds a teacher from a Hugging Face cross-encoder."""
    student = source.counts.schema
    if not (student.query and student.doc_text):
        raise DetextError(f"--teacher {config.teacher} needs a query and document text. Name those columns.")
    own = DetextArg(train_file="-", out_dir="-", ftr_ext="bert", bert_hub_url=config.teacher).replace(
        **{flag: [] for flag in names.FEATURES} | {"doc_text_column_names": student.doc_text},
        task_type=student.task,
        query_column_name=student.query,
        label_column_name=student.label,
    )
    try:
        spec, initial = new_model(own, TrainingStatistics(source, Schema.of(own, []), own.random_seed))
    except DetextError as error:
        raise DetextError(str(error).replace("--bert_hub_url", "--teacher")) from error
    if not (spec.transformer and spec.transformer.has_ranking_head):
        raise DetextError(
            f"--teacher {config.teacher} is no cross-encoder. Train a run from it, and name that."
        )
    scorer = Scorer(spec, config.precision)
    weights.overlay(scorer.variables, initial)
    return scorer
