"""The column names that tell a role. Case, spaces and hyphens do not count."""

import functools
import re

from detext.args.composites import DataArgs
from detext.args.flag import flags_of
from detext.args.groups import ColumnArgs

# Flag → the names of its one column. The first that a file has counts.
SINGLES = {
    "label_column_name": ("label", "relevance", "grade", "utility", "click", "clicked", "category", "class"),
    "query_column_name": ("query", "question", "search_term", "query_tokens"),
    "uid_column_name": ("uid", "search_id", "qid", "query_id", "queryid", "question_id", "questionid"),
    "doc_key_column_name": ("doc_id", "docid"),
    "weight_column_name": ("weight",),
    "task_id_column_name": ("task_id",),
}
# Flag → a pattern for its columns.
FEATURES = {
    "doc_text_column_names": "text|doc_(?!id$).*",
    "user_text_column_names": "(usr|user)_.*",
    "doc_id_column_names": "docid_.*",
    "user_id_column_names": "usrid_.*",
    "dense_ftrs_column_names": "wide_ftrs|dense_features",
    "sparse_ftrs_column_names": "wide_ftrs_sp",
    "shallow_tower_sparse_ftrs_column_names": "(?!)",
}
# Document text, where no column has a name above.
OTHER_DOC_TEXT = "doc|document|document_tokens|passage|sentence|answer|title|body|description"
# Numbers that are not taken for features unasked: they would give the label away, or mean nothing.
NOT_FEATURES = r"|position|pos|rank|index|row|propensity|unnamed:.*|__index.*|(.*_)?id|.*score|.*label.*"
ANCHOR = ("query", "anchor", "question")

_SIDES = {1.0: r"(pos|positives?)(_\d+)?", 0.0: r"(neg|(hard_)?negatives?)(_\d+)?"}


@functools.lru_cache(1024)
def fold(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def fits(pattern: str, name: str) -> bool:
    return re.fullmatch(pattern, fold(name)) is not None


@functools.lru_cache(1024)
def is_label(name: str) -> bool:
    return fold(name) in SINGLES["label_column_name"]


def side_of(name: str) -> float | None:
    """The label of the documents in a column of positives or of negatives."""
    return next((label for label, pattern in _SIDES.items() if fits(pattern, name)), None)


def is_usual(name: str) -> bool:
    singles = (usual for names in (*SINGLES.values(), ANCHOR) for usual in names)
    patterns = (*FEATURES.values(), OTHER_DOC_TEXT, *_SIDES.values())
    return fold(name) in singles or (len(name.split()) < 3 and fits("|".join(patterns), name))


def named_by(args: DataArgs) -> list[str]:
    """The columns that flags name, after those that are looked for in any case."""
    found = ["label", "uid", "doc_id", "query", *args.feature_names]
    for flag in flags_of(ColumnArgs):
        if flag.endswith("_column_name"):
            found.append(getattr(args, flag))
        elif flag.endswith("_column_names"):
            found += getattr(args, flag) or []
    return list(filter(None, found))


# What a format that has no names of its own calls its columns.


def label_of(args: DataArgs) -> str:
    return args.label_column_name or "label"


def query_of(args: DataArgs) -> str:
    return args.query_column_name or "query"


def uid_of(args: DataArgs) -> str:
    return args.uid_column_name or "uid"


def doc_key_of(args: DataArgs) -> str:
    return args.doc_key_column_name or "doc_id"
