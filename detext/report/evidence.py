"""All that a report is made from. A run stores it, so that a report needs neither the model nor the data."""

import dataclasses
import gzip
import json
import zlib
from typing import Any

import numpy as np

from detext.args.groups import RANKING
from detext.args.metric_names import named
from detext.data.packed import distinct
from detext.errors import DetextError
from detext.migrations import stamped, upgrade
from detext.report.shapes import is_evidence
from detext.spec.schema import PROPENSITY

MODEL = "model"
OUT_OF_FOLD = "out-of-fold"  # The split of training lists, each scored by the model that did not see it.


@dataclasses.dataclass
class Evidence:
    """The labels and scores of L lists with N documents, and the facts of their run.

    For a classifier, each list is one example.
    """

    run: str
    task: str
    split: str  # dev, test or OUT_OF_FOLD.
    metric: str
    total: int  # Lists in the split, of which these may be a sample.
    titles: list[str]  # [L]
    sizes: list[int]  # [L]
    documents: list[str]  # [N]
    labels: list[Any]  # [N] grades; for a classifier, the lists of its true classes.
    scores: dict[str, list[Any]]  # For MODEL and each baseline: [N] scores, or the lists of chosen classes.
    auxiliary: dict[str, list[float]]  # [N] by role: the chance of being examined, and a teacher's score.
    slices: dict[str, list[str]]  # For each way of slicing, the slice of each list: [L].
    class_names: list[str]
    preferred: str = ""  # The baseline that the user named, or a rival run.
    importance: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    importance_lists: int = 0
    parts: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # Of a blend's score.
    curves: dict[str, list[list[float]]] = dataclasses.field(default_factory=dict)  # [step, value] by name.
    examination: list[list[float]] = dataclasses.field(default_factory=list)  # [position, chance]
    data: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    results: dict[str, Any] = dataclasses.field(default_factory=dict)  # metrics.json
    command: str = ""
    reliability: dict[str, Any] | None = None  # Of the calibration: its split, error and bins.
    explanations: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # See `mistakes`.
    floor: float = 0.0  # Only labels above it are relevant.
    is_mined: bool = False  # Whether any of these lists has negatives that nobody judged or saw.
    outcomes: dict[str, str] = dataclasses.field(default_factory=dict)  # Why each column was left out.
    # [L]: a number that the lists of one query share. Empty where each list is evidence of its own.
    queries: list[int] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        self.metric = named(self.metric, corrected=PROPENSITY in self.auxiliary)

    @property
    def ranks(self) -> bool:
        return self.task == RANKING

    @property
    def unit(self) -> str:
        return "lists" if self.ranks else "examples"

    @property
    def lists(self) -> np.ndarray:
        """The number of the list that each document belongs to: [N]."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def to_bytes(self) -> bytes:
        """Returns the content of evidence.json.gz."""
        texts, rows = distinct(self.documents)
        stored = {
            "run": self.run,
            "task": self.task,
            "split": self.split,
            "metric": self.metric,
            "total": self.total,
            "titles": self.titles,
            "sizes": self.sizes,
            "documents": texts,
            "document_rows": rows.tolist(),
            "labels": self.labels,
            "scores": self.scores,
            "signals": self.auxiliary,
            "slices": self.slices,
            "class_names": self.class_names,
            "preferred": self.preferred,
            "importance": self.importance,
            "importance_lists": self.importance_lists,
            "parts": self.parts,
            "curves": self.curves,
            "examination": self.examination,
            "data": self.data,
            "results": self.results,
            "command": self.command,
            "reliability": self.reliability,
            "explanations": self.explanations,
            "floor": self.floor,
            "is_mined": self.is_mined,
            "outcomes": self.outcomes,
            "queries": self.queries,
        }
        content = json.dumps(stamped(stored), separators=(",", ":"))
        return gzip.compress(content.encode(), compresslevel=1, mtime=0)

    @classmethod
    def from_bytes(cls, content: bytes, origin: str) -> "Evidence":
        """Reads the content of evidence.json.gz. `origin` names the file in errors."""
        try:
            stored = upgrade("evidence", json.loads(gzip.decompress(content)), origin)
            if not is_evidence(stored):
                raise ValueError
            return cls(
                run=stored["run"],
                task=stored["task"],
                split=stored["split"],
                metric=stored["metric"],
                total=stored["total"],
                titles=stored["titles"],
                sizes=stored["sizes"],
                documents=[stored["documents"][row] for row in stored["document_rows"]],
                labels=stored["labels"],
                scores=stored["scores"],
                auxiliary=stored["signals"],
                slices=stored["slices"],
                class_names=stored["class_names"],
                preferred=stored["preferred"],
                importance=stored["importance"],
                importance_lists=stored["importance_lists"],
                parts=stored["parts"],
                curves=stored["curves"],
                examination=stored["examination"],
                data=stored["data"],
                results=stored["results"],
                command=stored["command"],
                reliability=stored["reliability"],
                explanations=stored["explanations"],
                floor=stored["floor"],
                queries=stored["queries"],
                is_mined=stored["is_mined"],
                outcomes=stored["outcomes"],
            )
        except (ValueError, KeyError, TypeError, OSError, EOFError, zlib.error) as error:
            raise DetextError(f"{origin} is damaged. Remove it, and detext report measures again.") from error
