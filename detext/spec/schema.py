"""The schema, which gives each column of the data its role."""

import dataclasses
import functools
from collections.abc import Container, Sequence
from typing import Any

from detext.args.column_roles import CATEGORY_KINDS, parse_column_roles
from detext.args.composites import DataArgs
from detext.args.groups import BINARY, RANKING
from detext.args.label_map import parse_label_map

# The keys of `Schema.auxiliary_roles`. TEACHER_SCORE also names the column for the scores of --teacher.
POSITION, PROPENSITY, TEACHER_SCORE = "position", "propensity", "<teacher score>"
# The query column of a model without text. It is no feature, but it says which lists belong together.
UNREAD_QUERY = "query"
# The column that holds the labels of the relevant documents that a TREC run did not retrieve.
UNRETRIEVED = "unretrieved_labels"
# The column that marks a list whose negatives were mined or sampled, and so are unlike a search's candidates.
MINED = "<mined>"
# An Example's floats are float32. The feature NAME<float64> holds the same numbers in full, as raw bytes.
FLOAT64 = "<float64>"
# The label that marks a padding document in DeText's TFRecords.
PADDING = -1.0


@dataclasses.dataclass(frozen=True)
class Schema:
    """The data's column names by role, with its task and sizes. An empty name means no such column."""

    task: str
    label: str
    query: str
    user_text: list[str]
    doc_text: list[str]
    user_ids: list[str]
    doc_ids: list[str]
    dense: dict[str, int]  # The width of each column.
    sparse: dict[str, int]  # The number of features of each column.
    shallow: dict[str, int]  # The number of features of each sparse column of the shallow tower.
    weight: str
    uid: str
    doc_key: str
    task_id: str
    task_ids: list[int]
    num_classes: int
    class_names: list[str]  # Empty where the labels are numbers.
    label_map: dict[str, float]
    absent_label: float | None  # The label that replaces a missing one; None where that is an error.
    time: str  # When a list was shown. It decides what is held out, and is no feature.
    position: str
    propensity: str
    teacher_score: str
    baseline: str
    slices: list[str]
    precise: list[str]  # The dense columns that are read as float64, since float32 would merge their values.
    kinds: dict[str, str]  # The kind of each column that has a role of `column_roles`.
    list_dense: list[str]  # The dense columns of the query. A record repeats them for each document.

    @classmethod
    def of(cls, args: DataArgs, class_names: list[str], precise: Sequence[str] = ()) -> "Schema":
        """Builds the schema from `args`, which must have been resolved against the data."""
        shallow = args.shallow_tower_sparse_ftrs_column_names
        roles, dense = parse_column_roles(args.column_roles), args.dense_ftrs_column_names
        return cls(
            task=args.task_type,
            label=args.label_column_name,
            query=args.query_column_name,
            user_text=args.user_text_column_names,
            doc_text=args.doc_text_column_names,
            user_ids=args.user_id_column_names,
            doc_ids=args.doc_id_column_names,
            dense=dict(zip(args.dense_ftrs_column_names, args.nums_dense_ftrs, strict=True)),
            sparse=dict(zip(args.sparse_ftrs_column_names, args.nums_sparse_ftrs, strict=True)),
            shallow=dict(zip(shallow, args.nums_shallow_tower_sparse_ftrs, strict=True)),
            weight=args.weight_column_name,
            uid=args.uid_column_name,
            doc_key=args.doc_key_column_name,
            task_id=args.task_id_column_name,
            task_ids=args.task_ids,
            num_classes=args.num_classes,
            class_names=class_names,
            label_map=parse_label_map(args.label_map),
            absent_label=1.0 if args.in_batch_negatives else 0.0 if args.has_teacher else None,
            time=args.time_column_name or "",
            position=args.position_column_name or "",
            propensity=args.propensity_column_name,
            teacher_score=TEACHER_SCORE if args.teacher else args.teacher_score_column_name,
            baseline=args.baseline_column_name,
            slices=args.slice_column_names,
            precise=list(precise),
            kinds={name: role.kind for name, role in roles.items()},
            list_dense=[name for name in dense if name in roles and roles[name].is_of_query],
        )

    def as_stored(self) -> "Schema":
        """Returns the schema for reading converted records, whose labels are numbers already."""
        return dataclasses.replace(self, class_names=[], label_map={})

    def without(self, columns: Container[str]) -> "Schema":
        """Returns the schema of records that lack these features, or these columns of the report."""
        changes: dict[str, Any] = {
            role: [name for name in getattr(self, role) if name not in columns]
            for role in ("user_text", "doc_text", "user_ids", "doc_ids", "list_dense", "slices")
        }
        changes |= {role: "" for role in ("query", "baseline") if getattr(self, role) in columns}
        dense = {name: width for name, width in self.dense.items() if name not in columns}
        return dataclasses.replace(self, dense=dense, **changes)

    @property
    def ranks(self) -> bool:
        return self.task == RANKING

    @property
    def unit(self) -> str:
        """What a record is called in messages."""
        return "lists" if self.ranks else "examples"

    @property
    def outputs(self) -> int:
        """The number of scores that the model gives each document."""
        return 1 if self.task in (RANKING, BINARY) else self.num_classes

    @property
    def list_text(self) -> list[str]:
        """The text columns that have one value for each list: the user's, then the query."""
        return [*self.user_text, self.query] if self.query else self.user_text

    @property
    def query_side(self) -> list[str]:
        """The same columns in the order in which a cross-encoder reads them."""
        return [name for name in (self.query, *self.user_text) if name]

    @property
    def text(self) -> list[str]:
        return self.list_text + self.doc_text

    @property
    def ids(self) -> list[str]:
        return self.user_ids + self.doc_ids

    @property
    def list_strings(self) -> list[str]:
        """The text and id columns that have one value for each list."""
        return self.list_text + self.user_ids

    @property
    def doc_strings(self) -> list[str]:
        """The text and id columns that have one value for each document."""
        return self.doc_text + self.doc_ids

    @property
    def list_columns(self) -> list[str]:
        """The columns that a request gives once, beside its query."""
        names = [*self.user_text, *self.user_ids, *self.list_dense, self.task_id]
        return list(dict.fromkeys(filter(None, names)))

    @property
    def doc_columns(self) -> list[str]:
        """The text, id and dense columns that each document has for itself."""
        names = dict.fromkeys([*self.doc_strings, *self.dense])
        return [name for name in names if name not in self.list_dense]

    @property
    def key_column(self) -> str:
        """The column in which the documents' keys are looked for, even if training had none."""
        return self.doc_key or "doc_id"

    @property
    def matched(self) -> list[str]:
        """The document columns in which a query's words are looked for: the texts, then the categories."""
        categories = self.of_kinds(*CATEGORY_KINDS)
        return list(dict.fromkeys([*self.doc_text, *(name for name in self.doc_ids if name in categories)]))

    def of_kinds(self, *kinds: str) -> list[str]:
        """Returns the columns in use that are of these kinds."""
        used = dict.fromkeys([*self.list_strings, *self.doc_strings, *self.dense] if self.kinds else [])
        return [name for name in used if self.kinds.get(name) in kinds]

    @property
    def all_sparse(self) -> dict[str, int]:
        """The number of features of each sparse column. One that serves both towers gets the smaller."""
        both = self.sparse.keys() & self.shallow.keys()
        return (
            self.sparse | self.shallow | {name: min(self.sparse[name], self.shallow[name]) for name in both}
        )

    @functools.cached_property
    def auxiliary_roles(self) -> dict[str, str]:
        """The columns, by role, of the numbers that each document has for the loss alone."""
        columns = {POSITION: self.position, PROPENSITY: self.propensity, TEACHER_SCORE: self.teacher_score}
        return {role: name for role, name in columns.items() if name}

    @functools.cached_property
    def auxiliary(self) -> list[str]:
        """The position, propensity and teacher score columns that are in use."""
        return list(self.auxiliary_roles.values())

    @functools.cached_property
    def notes(self) -> list[str]:
        """The columns that a report reads: the baseline and the slices."""
        return list(dict.fromkeys(filter(None, [self.baseline, *self.slices])))

    @functools.cached_property
    def inputs(self) -> set[str]:
        """The columns that training reads, except the sparse ones."""
        strings = [*self.list_strings, *self.doc_strings]
        return {*strings, *self.dense, *self.auxiliary, self.label, self.weight, self.task_id} - {""}

    def sparse_keys(self, column: str) -> list[str]:
        """Returns a sparse column's keys in a record: document numbers (if ranking), features, values."""
        suffixes = ("indices0", "indices1", "values") if self.ranks else ("indices0", "values")
        return [f"{column}_{suffix}" for suffix in suffixes]

    def roles(self) -> dict[str, list[str]]:
        """Returns the columns in use by role, worded for display."""
        roles = {
            "label": [self.label],
            "query": [self.query],
            "document text": self.doc_text,
            "user text": self.user_text,
            "document ids": self.doc_ids,
            "user ids": self.user_ids,
            "dense": [f"{name} ({width})" if width > 1 else name for name, width in self.dense.items()],
            "sparse": [f"{name} ({size})" for name, size in self.sparse.items()],
            "shallow tower": [f"{name} ({size})" for name, size in self.shallow.items()],
            "weight": [self.weight],
            "task": [self.task_id],
            "time": [self.time],
            "position": [self.position],
            "propensity": [self.propensity],
            "teacher score": [self.teacher_score * (self.teacher_score != TEACHER_SCORE)],
            "baseline": [self.baseline],
            "slices": self.slices,
            "list key": [self.uid],
            "document key": [self.doc_key],
        }
        return {role: names for role, names in roles.items() if any(names)}
