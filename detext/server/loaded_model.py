"""One loaded model, with all that a request needs of it."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from detext.errors import DetextError
from detext.inference.extras import Extras
from detext.inference.keyed_lists import KeyedLists, ScoredLists
from detext.inference.loading import BackendConfig, load_predictor
from detext.inference.one_list import ListReader
from detext.server.catalogue import ServedCatalogue
from detext.server.columns import Columns
from detext.server.limits import Limits
from detext.server.refusals import Refusal

# A transformer gains little from a larger batch, and every request in a batch waits for all of it.
_BATCH_DOCUMENTS, _TRANSFORMER_BATCH_DOCUMENTS = 1024, 48
# The scores that a request's explanations may take, for each document that a request may have.
_EXPLAINING, _TRANSFORMER_EXPLAINING = 50, 2


@dataclass(frozen=True, kw_only=True)
class Source:
    """The flags that say what to serve."""

    model_dir: str
    document_vectors_file: str
    first_pass_model_dir: str
    rerank_top: int
    backend: BackendConfig
    corpus_file: str
    corpus_flags: dict[str, Any]  # They say how to read `corpus_file`.


class LoadedModel:
    """A model and its catalogue. One request is read and scored by one of these, whatever loads meanwhile."""

    def __init__(self, source: Source, limits: Limits, version: str) -> None:
        self.limits, self.version = limits, version
        self.predictor = predictor = load_predictor(
            source.model_dir,
            source.document_vectors_file,
            source.first_pass_model_dir,
            source.rerank_top,
            source.backend,
            serves=True,
        )
        self.spec, self.schema = predictor.backend.spec, predictor.schema
        self.columns, self.reader = Columns(self.schema), ListReader(predictor)
        self.catalogue: ServedCatalogue | None = None
        if source.corpus_file:
            corpus = predictor.input(source.corpus_file, source.corpus_flags)
            self.catalogue = ServedCatalogue(corpus, predictor)
        self.batch_documents = _TRANSFORMER_BATCH_DOCUMENTS if self.spec.transformer else _BATCH_DOCUMENTS

    @functools.cached_property
    def most_explained(self) -> int:
        """The number of documents that one request may have explained."""
        if self.predictor.first:
            return 0
        try:
            cost = self.predictor.explainer.cost
        except DetextError:  # It has too many columns.
            return 0
        most = self.limits.max_documents
        scores = most * (_TRANSFORMER_EXPLAINING if self.spec.transformer else _EXPLAINING)
        return min(most, max(1, scores // cost))

    @property
    def has_probabilities(self) -> bool:
        return bool(self.spec.calibration) and not self.predictor.first

    def extras(self, count: int, probabilities: bool, explain: bool) -> Extras | None:
        """Returns what adds these fields to the rows of `count` documents. It refuses what it cannot add."""
        if probabilities and not self.has_probabilities:
            reason = "ranks in two passes" if self.predictor.first else "has no calibration"
            raise Refusal(f"probabilities: this model {reason}, so it has none. Leave the field out.")
        if explain and not self.most_explained:
            reason = "ranks in two passes" if self.predictor.first else "reads too many columns"
            raise Refusal(f"explain: this model {reason}, so it cannot explain. Leave the field out.")
        if explain and count > self.most_explained:
            raise Refusal(
                f"explain: the limit is {self.most_explained:,} at a time, not {count:,}. Send fewer."
            )
        return self.predictor.extras(probabilities, explain)


class Job(NamedTuple):
    """A checked request: its lists, and the function that makes the reply of their scores."""

    model: LoadedModel
    keyed: KeyedLists | None  # None for a request without documents, whose `reply` then gets None too.
    reply: Callable[[ScoredLists | None], Any]
    explains: bool = False

    @property
    def documents(self) -> int:
        return self.keyed.lists.size if self.keyed else 0


def scored_together(jobs: list[Job]) -> list[ScoredLists | None]:
    """Scores the jobs of one model as one batch, and returns each one's part."""
    if not (parts := [job.keyed for job in jobs if job.keyed]):
        return [None] * len(jobs)
    outputs = jobs[0].model.predictor.score(KeyedLists.concat(parts)).outputs
    ends = itertools.accumulate(job.documents for job in jobs)
    return [
        ScoredLists(job.keyed, outputs[end - job.documents : end]) if job.keyed else None
        for job, end in zip(jobs, ends, strict=True)
    ]
