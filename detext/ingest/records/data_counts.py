"""Counts what the labels of a data set allow: something to learn, and something to measure."""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from detext.args.groups import BINARY
from detext.args.metric_names import AGREEMENT, is_corrected, named
from detext.data.lists import Lists
from detext.data.table import Table
from detext.errors import DetextError
from detext.spec.grades import widened
from detext.spec.schema import MINED, PADDING, Schema

_COMPARED_AT_ONCE = 64  # The first lists nearly always show that documents differ.


@dataclasses.dataclass
class DataCounts:
    """Counts over a data set's records, which show whether it can be trained and evaluated on."""

    schema: Schema
    records: int = 0
    documents: int = 0
    padding: int = 0  # Documents labelled -1.
    positives: int = 0  # Documents with a label above 0.
    mined: int = 0  # Lists whose negatives nobody judged or saw.
    grades: list[float] = dataclasses.field(default_factory=list)  # The lowest label and the highest.
    top_label: float = 0.0  # Of the records that have a weight above 0, as are the next fields.
    labels_vary: bool = False  # Whether labels differ anywhere in the data set.
    orders_a_list: bool = False  # Whether some list has two documents with different labels.
    tells_docs_apart: bool = False  # Whether the features also differ within some such list.
    first_label: list[float] | None = None
    # For each optional column, such as the position, the number of values that are not missing.
    with_value: dict[str, int] = dataclasses.field(default_factory=dict)
    # For each feature column, the number of records that have a value in it.
    filled: dict[str, int] = dataclasses.field(default_factory=dict)

    def counts(self) -> dict[str, Any]:
        """Returns every field but the schema, by name."""
        return {name: value for name, value in vars(self).items() if name != "schema"}

    @property
    def has_only_positives(self) -> bool:
        """Whether every label is the same positive number."""
        return self.top_label > 0 and not self.labels_vary

    @property
    def filled_shares(self) -> dict[str, float]:
        return {name: count / self.records for name, count in self.filled.items()}

    def deciding(self, metric: str) -> str:
        """Returns the name of the metric to choose by: the corrected one, if the data has positions."""
        return named(metric, any(map(self.with_value.get, (self.schema.position, self.schema.propensity))))

    def add_lists(self, lists: Lists) -> None:
        schema, labels = self.schema, lists.of_pairs[self.schema.label]
        real = labels[labels != PADDING]
        self.records += len(lists)
        self.documents += lists.size
        self.padding += labels.size - real.size
        self.positives += int(np.count_nonzero(real))
        self.grades = widened(self.grades, [float(real.min()), float(real.max())] if real.size else [])
        if MINED in lists.of_lists:
            self.mined += _count_texts(lists.of_lists[MINED])
        for name, is_filled in filled_documents(lists, schema).items():
            count = np.count_nonzero(np.diff(lists.owners[is_filled], prepend=-1))
            self.filled[name] = self.filled.get(name, 0) + int(count)
        for name in filter(None, [*schema.auxiliary, schema.baseline]):
            self.with_value[name] = self.with_value.get(name, 0) + int(np.sum(~np.isnan(lists.column(name))))
        for name in schema.slices:
            self.with_value[name] = self.with_value.get(name, 0) + _count_texts(lists.list_column(name))
        if lists.size:
            self._add_weighted(lists)

    def _add_weighted(self, lists: Lists) -> None:
        """Counts what the documents that have a weight can teach."""
        labels = lists.of_pairs[self.schema.label].reshape(lists.size, -1)
        counts = (lists.weights(self.schema) > 0)[lists.owners] & (labels[:, 0] != PADDING)
        labels, owners = labels[counts], lists.owners[counts]
        if not len(labels):
            return
        self.top_label = max(self.top_label, float(labels.max()))
        self.first_label = self.first_label or labels[0].tolist()
        self.labels_vary |= bool((labels != self.first_label).any())
        if not self.tells_docs_apart:
            ordered = np.unique(owners[1:][(owners[1:] == owners[:-1]) & (labels[1:, 0] != labels[:-1, 0])])
            self.orders_a_list |= len(ordered) > 0
            parts = (ordered[at : at + _COMPARED_AT_ONCE] for at in range(0, len(ordered), _COMPARED_AT_ONCE))
            self.tells_docs_apart = any(_features_vary(lists.take(part), self.schema) for part in parts)

    def check_learnable(self, origin: str, is_pointwise: bool) -> None:
        """Refuses training data that teaches nothing. A pointwise loss needs no order within lists."""
        if problem := self._why_unlearnable(is_pointwise):
            raise DetextError(f"{origin}, column {self.schema.label!r}: nothing can be learned. {problem}")

    def _why_unlearnable(self, is_pointwise: bool) -> str:
        if self.first_label is None:
            return "Every record has weight 0, or only padding. Give some a weight and labels."
        if not self.schema.ranks:
            has_one_class = self.schema.num_classes < 2 or (self.records > 1 and not self.labels_vary)
            return "Every example has the same class. Add others." if has_one_class else ""
        if not self.labels_vary:
            return (
                f"Every label is {self.top_label:g}. Give relevant documents higher labels than the others."
            )
        if is_pointwise:
            return ""
        if self.documents == self.records:
            return (
                "Every list has one document. Name the column that groups rows with --uid_column_name, "
                "or use --ltr_loss_fn pointwise or a --task_type that classifies."
            )
        if not self.orders_a_list:
            return "No list has two different labels. Put relevant and irrelevant documents in one list."
        if not self.tells_docs_apart:
            return "The documents of each list have the same features. Name a column that tells them apart."
        return ""

    def check_measurable(self, origin: str, metric: str, is_graded: bool) -> None:
        """Refuses data on which `metric` has no value. A graded metric also counts labels below 1."""
        where = f"{origin}, column {self.schema.label!r}: {metric} cannot be measured."
        if metric == AGREEMENT:
            if not self.schema.teacher_score:
                raise DetextError(f"--pmetric {metric} needs --teacher or --teacher_score_column_name.")
            return
        if is_corrected(metric) and not (self.schema.position or self.schema.propensity):
            raise DetextError(f"--pmetric {metric} needs --position_column_name or --propensity_column_name.")
        if metric == "auc" and (self.schema.ranks or self.schema.task == BINARY) and not self.labels_vary:
            raise DetextError(f"{where} It needs both positive and negative labels.")
        if not self.schema.ranks:
            return
        if not self.top_label:
            raise DetextError(f"{where} No list has a relevant document. Use data with labels above 0.")
        if self.top_label < 1 and not is_graded:
            raise DetextError(f"{where} It counts labels of 1 or more as relevant. Use --pmetric ndcg@10.")


def filled_documents(lists: Lists, schema: Schema) -> dict[str, np.ndarray]:
    """Returns, for each feature column, whether each document has a value in it, bool [N]."""
    rows = lists.query_rows[lists.owners]
    filled = {name: filled_rows(lists.queries, name)[rows] for name in schema.list_strings}
    for name in (*schema.doc_strings, *schema.dense):
        if name in lists.of_pairs:
            filled[name] = ~np.isnan(lists.of_pairs[name]).all(1)
        elif name in lists.queries.numbers:
            filled[name] = filled_rows(lists.queries, name)[rows]
        else:
            filled[name] = filled_rows(lists.documents, name)[lists.document_rows.values]
    return filled | {name: lists.sparse[name].lengths > 0 for name in schema.all_sparse}


def filled_rows(table: Table, name: str) -> np.ndarray:
    """Returns whether each row has a value in a column, bool [n]."""

    def are_filled() -> np.ndarray:
        if name in table.numbers:
            return np.asarray(~np.isnan(table.numbers[name]).all(1))
        texts = table.strings[name].view(pa.large_string())
        return np.asarray((np.asarray(pc.binary_length(texts)) > 0) & ~np.asarray(pc.ascii_is_space(texts)))

    return table.cached(("filled", name), are_filled)


def _count_texts(column: Any) -> int:
    """Counts the strings that are not empty. A slice may be the task, which every list has."""
    return len(column) if isinstance(column, np.ndarray) else int(np.count_nonzero(pc.binary_length(column)))


def _features_vary(lists: Lists, schema: Schema) -> bool:
    """Whether some list has two documents whose features differ."""
    numbers = np.nan_to_num(lists.dense(schema), nan=np.inf)
    differs = (numbers[1:] != numbers[:-1]).any(1)
    for strings in map(lists.column, schema.doc_strings):
        differs |= np.asarray(pc.not_equal(strings[1:], strings[:-1]))
    has_entries = any(len(column.values) for column in lists.sparse.values())
    return has_entries or bool(differs[np.diff(lists.owners) == 0].any())
