"""The column names from which a column's role is inferred. Case, spaces and hyphens are ignored."""

import fnmatch
import functools
import re
from collections.abc import Collection

from detext.args.composites import DataArgs
from detext.args.flag import flags_of
from detext.args.groups import ColumnArgs

# For each flag that names one column, the usual names of that column. The first that a file has is used.
SINGLES = {
    "label_column_name": ("label", "relevance", "grade", "utility", "click", "clicked", "category", "class"),
    "query_column_name": ("query", "question", "search_term", "query_tokens"),
    "uid_column_name": ("uid", "search_id", "qid", "query_id", "queryid", "question_id", "questionid"),
    "doc_key_column_name": ("doc_id", "docid"),
    "weight_column_name": ("weight",),
    "task_id_column_name": ("task_id",),
}
# For each flag that names feature columns, a regular expression for their usual names.
FEATURES = {
    "doc_text_column_names": "text|doc_(?!id$).*",
    "user_text_column_names": "(usr|user)_.*",
    "doc_id_column_names": "docid_.*",
    "user_id_column_names": "usrid_.*",
    "dense_ftrs_column_names": "wide_ftrs|dense_features",
    "sparse_ftrs_column_names": "wide_ftrs_sp",
    "shallow_tower_sparse_ftrs_column_names": "(?!)",
}
# Other names of document text.
OTHER_DOC_TEXT = "doc|document|document_tokens|passage|sentence|answer|title|body|description"
ANY_DOC_TEXT = f"{FEATURES['doc_text_column_names']}|{OTHER_DOC_TEXT}"
MAIN_TEXTS = f"(doc_)?(text|name|{OTHER_DOC_TEXT})"
TIMES = r".*(time|date|day|epoch).*|(.*_)?(ts|dt|ds|at|on)(_.*)?"  # Those that may be the lists' time.
ROW_NUMBERS = r"|index|row|unnamed:.*|__index.*"
# The names of the query column in a table of positives and negatives.
ANCHOR = ("query", "anchor", "question")

# The names of keys: any, those of a document or a query, and those of what a catalogue does not list.
KEY_WORDS = r"([\w.]*[_.])?(id|key|uuid|guid|sku|asin|isbn|ean|gtin|upc|docno)"
DOC_KEYS = r"(doc|document|corpus|item|product|movie|article|listing|passage)_?id|docno|pid"
QUERY_KEYS = "|".join(SINGLES["uid_column_name"])
OTHER_KEYS = r"(user|usr|customer|visitor|session|request|impression|event|search|task)_?(id|key)"
KEYS = f"{KEY_WORDS}|{DOC_KEYS}|{QUERY_KEYS}|{OTHER_KEYS}"
# The names that a file of queries has for their text.
QUERY_TEXTS = (*SINGLES["query_column_name"], "query_text", "text", "title", "keywords")
# Labels that are clicks, and other columns that a log of impressions has and judgments lack.
CLICKS = r".*click.*|ctr|purchased?|converted|conversion"
# What a user does with a document that was shown, and how much of it.
_DEEDS = (
    "click(ed)?|purchased?|bought|converted|conversion|booked|booking|ordered|add(ed)?_?to_?(cart|basket)|atc"
    "|skipped|bounced"
)
ACTIONS = (
    rf"((is|was|has|did|user)_)?({_DEEDS})(_(bool|flag|time|timestamp|at))?|gross_bookings?(_.*)?"
    r"|dwell.*|(watch|read|view|play)_?time(_.*)?|time_(spent|on_page).*"
)
_OF_LOGS = (
    rf"{CLICKS}|(.*_)?position|pos|rank|slot|propensity|(session|impression|dwell).*|(search|request)_?id"
)

_SIDES = {1.0: r"(pos|positives?)(_\d+)?", 0.0: r"(neg|(hard_)?negatives?)(_\d+)?"}
_USUAL_NAMES = {usual for names in (*SINGLES.values(), ANCHOR) for usual in names}
_USUAL_PATTERN = re.compile("|".join([*FEATURES.values(), OTHER_DOC_TEXT, *_SIDES.values()]))
_CACHED_NAMES = 1 << 16  # More than a table may have columns, or a wide one would never hit the cache.


@functools.lru_cache(_CACHED_NAMES)
def fold(name: str) -> str:
    """Returns the name in lower case, with each run of spaces, hyphens and underscores as one underscore."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def bare(name: str) -> str:
    """Returns the name's letters and digits, in which productId and product_id agree."""
    return fold(name).replace("_", "")


def fits(pattern: str, name: str) -> bool:
    """Whether the whole name, once folded, matches the regular expression."""
    return re.fullmatch(pattern, fold(name)) is not None


def in_words(name: str) -> str:
    """Returns product_Name for productName, so that `fits` sees its words."""
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name)


def means(pattern: str, name: str) -> bool:
    """Whether the name `fits` once it is in words. Of a nested one, such as item.dwellTime, the last part."""
    return fits(pattern, in_words(name.rpartition(".")[2]))


def is_action(label: str) -> bool:
    """Whether a label is named as something that users did, and not as a judgment."""
    return fits(CLICKS, label) or means(ACTIONS, label)


def usual_name(flag: str, columns: Collection[str]) -> str:
    """Returns the one of the columns that has the most usual name for a flag of SINGLES; "" if none has."""
    return next((name for usual in SINGLES[flag] for name in columns if fold(str(name)) == usual), "")


def is_key(name: str) -> bool:
    return fits(KEYS, name) or fits(KEYS, in_words(name))


def matches(name: str, patterns: list[str]) -> bool:
    """Whether a flag's names or patterns, such as 'raw_*', mean this column or the object that it is in."""
    return any(
        name == one or name.startswith(f"{one}.") or fnmatch.fnmatchcase(name, one) for one in patterns
    )


@functools.lru_cache(_CACHED_NAMES)
def is_label(name: str) -> bool:
    return fold(name) in SINGLES["label_column_name"]


@functools.lru_cache(1024)
def is_of_log(name: str) -> bool:
    return fits(_OF_LOGS, name)


def side_of(name: str) -> float | None:
    """Returns the label that a column's name implies: 1 for positives, 0 for negatives, else None."""
    return next((label for label, pattern in _SIDES.items() if fits(pattern, name)), None)


def is_usual(name: str) -> bool:
    """Whether the name is one of the conventional column names in this module."""
    folded = fold(name)
    return folded in _USUAL_NAMES or bool(_USUAL_PATTERN.fullmatch(folded) and len(name.split()) < 3)


def named_by(args: DataArgs) -> list[str]:
    """Returns the columns that are always looked for, followed by those that the flags name."""
    columns = ["label", "uid", "doc_id", "query", *args.feature_names]
    for flag in flags_of(ColumnArgs):
        if flag.endswith("_column_name"):
            columns.append(getattr(args, flag))
        elif flag.endswith("_column_names"):
            columns += getattr(args, flag) or []
    return list(filter(None, columns))


# The functions below name the columns of formats that store no column names, such as SVMlight.


def label_of(args: DataArgs) -> str:
    return args.label_column_name or "label"


def query_of(args: DataArgs) -> str:
    return args.query_column_name or "query"


def uid_of(args: DataArgs) -> str:
    return args.uid_column_name or "uid"


def doc_key_of(args: DataArgs) -> str:
    return args.doc_key_column_name or "doc_id"
