import pytest

from detext.ingest.lists import assembly
from detext.ingest.lists.assembly import read_records
from test.ingest.catalogues import (
    CATALOGUE,
    JOINED,
    JUDGMENTS,
    QUERIES,
    changed,
    column,
    found_roles,
    plain,
    renamed,
    saved,
)
from test.ingest.reading import input_of, records_of, refusal, roles_of, schema_of, source_of
from test.support import write_tfrecord

TITLES = [one["title"] for one in JOINED]
AS_LISTS = [
    {"query_id": "a", "product_id": [1, 3], "grade": [2, 0]},
    {"query_id": "b", "product_id": [4, 2, 1], "grade": [1, 2, 0]},
]


@pytest.fixture
def files(tmp_path):
    """Saves the side tables, and returns their flags."""

    def save(catalogue=CATALOGUE, queries=QUERIES, ending="jsonl"):
        return {
            "corpus_file": saved(tmp_path / f"catalogue.{ending}", catalogue),
            "queries_file": saved(tmp_path / f"queries.{ending}", queries),
        }

    return save


@pytest.mark.parametrize("ending", ["csv", "tsv", "parquet", "jsonl", "xlsx", "frame"])
def test_every_format_joins_alike(tmp_path, files, ending):
    records = records_of(saved(tmp_path / f"judged.{ending}", JUDGMENTS), **files(ending=ending))
    assert plain(records) == JOINED
    assert [(one.uid, list(map(int, one.doc_keys))) for one in records] == [("a", [1, 3]), ("b", [4, 2, 1])]


def test_a_table_that_was_joined_by_hand_gives_the_same_records():
    queries = {one["query_id"]: one for one in renamed(QUERIES, text="query")}
    docs = {one["doc_id"]: one for one in renamed(CATALOGUE, id="doc_id")}
    rows = [queries[one["query_id"]] | docs[one["product_id"]] | {"grade": one["grade"]} for one in JUDGMENTS]
    assert plain(records_of(rows, all_columns=True)) == JOINED


def test_rows_that_hold_whole_lists(tmp_path, files):
    assert plain(records_of(saved(tmp_path / "a.jsonl", AS_LISTS), **files())) == JOINED
    assert plain(records_of(write_tfrecord(tmp_path / "a.tfrecord", AS_LISTS), **files())) == JOINED


def test_several_chunks(files, monkeypatch):
    monkeypatch.setattr(assembly, "_CHUNK_DOCUMENTS", 1)
    lost = {"query_id": "a", "product_id": [99], "grade": [1]}  # A chunk in which nothing is found.
    assert (
        plain(records_of([lost, AS_LISTS[0], lost, AS_LISTS[1], lost], **files(), max_bad_rows=3)) == JOINED
    )


def test_queries_join_by_their_text_where_there_is_no_key(files):
    texts = {one["query_id"]: one["text"] for one in QUERIES}
    judged = [one | {"query": texts[one["query"]]} for one in renamed(JUDGMENTS, query_id="query")]
    queries = [{"query": one["text"], "device": one["device"], "age": one["age"]} for one in QUERIES]
    assert plain(records_of(judged, **files(queries=queries))) == JOINED


def test_a_click_log(files):
    log = [
        {
            "search_id": search,
            "query": "hat",
            "user_id": "u1",
            "item_id": item,
            "position": at,
            "click": click,
        }
        for search, item, at, click in [(1, 2, 1, 1), (1, 1, 2, 0), (2, 4, 1, 0), (2, 2, 2, 1)]
    ]
    flags = {"corpus_file": files()["corpus_file"]}
    assert schema_of(log, **flags).position == "position"
    records = records_of(log, position_column_name="position", **flags)
    assert column(records, "title") == [["wool hat", "red shoe"], ["red hat", "wool hat"]]
    assert (column(records, "click"), column(records, "position")) == ([[1, 0], [0, 1]], [[1, 2], [1, 2]])


@pytest.fixture
def qrels(tmp_path):
    lines = (f"{one['query_id']} 0 {one['product_id']} {one['grade']}\n" for one in JUDGMENTS)
    (tmp_path / "qrels.txt").write_text("".join(lines))
    return str(tmp_path / "qrels.txt")


def test_qrels_keep_their_title_and_text_unless_all_columns_are_asked_for(files, qrels):
    _, schema, unused = roles_of(qrels, **files())
    assert schema.inputs == {"label", "query", "doc_title"}
    assert unused == ["color", "price", "new", "added"]
    assert plain(records_of(qrels, **files(), all_columns=True)) == renamed(JOINED, grade="label")


def test_qrels_use_all_columns_of_a_corpus_without_title_or_text(files, qrels):
    records = records_of(qrels, **files(renamed(CATALOGUE, title="name")))
    assert plain(records) == renamed(JOINED, grade="label", title="name")


def test_positives_get_whole_negatives_from_the_catalogue(files):
    positives = [JUDGMENTS[0], JUDGMENTS[3] | {"grade": 2}]
    shoes, hats = records = records_of(positives, **files(), num_negatives=1)
    assert column(records, "grade") == [[2, 0], [2, 0]]
    by_key = {one["id"]: one for one in CATALOGUE}
    for record, values in zip(records, plain(records), strict=True):
        assert len(set(record.doc_keys)) == 2
        for name in ("title", "color", "price"):
            assert values[name] == [by_key[key][name] for key in record.doc_keys]
    assert (shoes.doc_keys[0], hats.doc_keys[0]) == (1, 2)


@pytest.mark.parametrize(
    ("in_lists", "in_catalogue"),
    [
        (int, str),
        (str, int),
        (float, str),
        ("{}.0".format, int),
        (int, float),
        ("{:03}".format, int),
        (int, "{:03}".format),
        (" {} ".format, int),
        ("AB-{}".format, "ab-{}".format),
    ],
)
def test_keys_match_however_they_are_typed(files, in_lists, in_catalogue):
    judged = [one | {"product_id": in_lists(one["product_id"])} for one in JUDGMENTS]
    catalogue = [one | {"id": in_catalogue(one["id"])} for one in CATALOGUE]
    assert column(records_of(judged, **files(catalogue)), "title") == TITLES


def test_keys_that_a_catalogue_tells_apart_stay_apart(files):
    flags = files(changed(CATALOGUE, "id", ["007", "7", "a", "A"]))
    judged = changed(JUDGMENTS, "product_id", ["007", "A", "a", 7, "007"])
    assert column(records_of(judged, **flags), "title") == TITLES
    assert "'07' is not in" in refusal(records_of, changed(JUDGMENTS, "product_id", ["07", *"Aa7a"]), **flags)


@pytest.mark.parametrize(("known", "lacking"), [("Ab3", "aB3"), ("Ab3", "ab3"), ("ab3", "Ab3"), ("007", "7")])
def test_a_key_that_the_catalogue_lacks_takes_no_other_row(files, known, lacking):
    flags = files(changed(CATALOGUE, "id", [known, "x", "y", "z"]))
    judged = changed(JUDGMENTS, "product_id", [lacking, "z", "y", "x", known])
    assert f"{lacking!r} is not in" in refusal(records_of, judged, **flags)


def test_a_query_finds_the_row_of_another_spelling_only_if_there_is_one_such_row(files):
    judged = changed(renamed(JUDGMENTS, query_id="query"), "query", ["Red Hat", "c", "Red Hat", "c", "c"])
    queries = changed(renamed(QUERIES, text="query"), "query", ["red hat", "c"])
    queries = [{name: one[name] for name in ("query", "age")} for one in queries]
    assert column(records_of(judged, **files(queries=queries)), "age") == [[30] * 2, [41] * 3]
    queries.append({"query": "RED HAT", "age": 50})
    assert "'Red Hat' is not in" in refusal(records_of, judged, **files(queries=queries))


def test_an_empty_key_is_not_the_key_0(files):
    flags = files(changed(CATALOGUE, "id", [1, 2, 0, 4]))
    assert "'' is not in" in refusal(
        records_of, changed(JUDGMENTS, "product_id", [1, 4, None, 2, 1]), **flags
    )


@pytest.mark.parametrize(
    ("in_lists", "in_catalogue"),
    [("doc_id", "_id"), ("productId", "product_id"), ("sku", "sku"), ("asin", "id"), ("recipeId", "id")],
)
def test_keys_are_found_by_their_names(files, in_lists, in_catalogue):
    judged, catalogue = renamed(JUDGMENTS, product_id=in_lists), renamed(CATALOGUE, id=in_catalogue)
    assert plain(records_of(judged, **files(catalogue))) == JOINED


def test_unclear_keys_are_asked_for(files):
    judged = renamed(JUDGMENTS, product_id="thing")
    assert "Name it with --doc_key_column_name" in refusal(records_of, judged, **files())
    assert plain(records_of(judged, **files(), doc_key_column_name="thing")) == JOINED
    assert "Name that column 'product_id'" in refusal(
        records_of, JUDGMENTS, **files(renamed(CATALOGUE, id="n"))
    )


def test_a_few_missing_keys_warn_and_many_are_an_error(files, logged):
    lost = {"query_id": "a", "product_id": [1, 99, 3], "grade": [2, 1, 0]}
    assert plain(records_of([lost, *AS_LISTS * 5], **files())) == [JOINED[0], *JOINED * 5]
    [warning] = [line for line in logged if "is not in" in line]
    assert "'99' is not in" in warning and "catalogue.jsonl" in warning and "1 of 28 rows" in warning
    error = refusal(records_of, [lost, AS_LISTS[1]], **files())
    assert "column 'product_id': '99' is not in" in error and "1 of 6 rows" in error


def test_a_missing_query_is_counted_by_its_rows(files):
    error = refusal(records_of, JUDGMENTS, **files(queries=changed(QUERIES, "query_id", "ac")))
    assert "'b' is not in" in error and "queries.jsonl" in error and "3 of 5 rows" in error


def test_a_repeated_key_must_repeat_its_values(files):
    assert plain(records_of(JUDGMENTS, **files([*CATALOGUE, CATALOGUE[0] | {"id": "1"}]))) == JOINED
    error = refusal(records_of, JUDGMENTS, **files([*CATALOGUE, CATALOGUE[0] | {"price": 5}]))
    assert "catalogue.jsonl, line 5, column 'id'" in error and "line 1 has the key '1' too" in error


@pytest.mark.parametrize(("name", "value"), [("price", "ask us"), ("added", "1970-02-30"), ("new", "maybe")])
def test_a_bad_value_names_the_catalogues_line(files, name, value):
    more = [one | {"id": 10 * copy + one["id"]} for copy in range(1, 5) for one in CATALOGUE]
    flags = files([*CATALOGUE[:2], CATALOGUE[2] | {name: value}, CATALOGUE[3], *more], ending="csv")
    error = refusal(records_of, JUDGMENTS, **flags)
    assert f"catalogue.csv, line 4, column {name!r}" in error and value in error
    assert column(records_of(JUDGMENTS, **flags, max_bad_rows=1), "title") == [["red shoe"], TITLES[1]]


def test_catalogue_columns_never_become_the_label_or_the_weight(files):
    flags = files(renamed(CATALOGUE, color="category", price="weight", new="label"))
    judged = renamed(JUDGMENTS, grade="label")
    expected = renamed(JOINED, color="category", price="weight", new="doc_label", grade="label")
    assert plain(records_of(judged, **flags)) == expected
    assert schema_of(judged, **flags).weight == ""
    weighted = [one | {"weight": 2} for one in judged]
    records = records_of(weighted, **flags)
    assert column(records, "weight") == [[2], [2]] and column(records, "doc_weight")[0] == [4.5, 20]


@pytest.mark.parametrize("first", ["color", "price"])
def test_a_column_with_no_name_left_is_warned_of_and_spoils_no_other(files, logged, first):
    catalogue = renamed([{first: None} | one for one in CATALOGUE], color="label", price="doc_label")
    records = records_of(renamed(JUDGMENTS, grade="label"), **files(catalogue))
    assert column(records, "doc_label") == [one["price"] for one in JOINED]
    assert any("catalogue.jsonl, column 'label' is not used" in line for line in logged)


def test_a_name_in_both_side_tables_is_two_columns(files):
    catalogue = changed(CATALOGUE, "embedding", [[1, 0], [2, 0], [3, 0], [4, 0]])
    flags = files(catalogue, changed(QUERIES, "embedding", [[0, 5], [0, 6]]))
    shoes, _ = plain(records_of(JUDGMENTS, **flags))
    assert (shoes["embedding"], shoes["query_embedding"]) == ([1, 0, 3, 0], [0, 5, 0, 5])
    assert found_roles(JUDGMENTS, **flags)["query_embedding"] == "query_vector"


def test_a_column_of_the_lists_is_used_beside_the_catalogues(files):
    judged = changed(JUDGMENTS, "bm25", [1.5, 2.5, 3.5, 4.5, 5.5])
    assert plain(records_of(judged, **files())) == changed(JOINED, "bm25", [[1.5, 3.5], [2.5, 4.5, 5.5]])


@pytest.mark.parametrize("flag", ["corpus_file", "queries_file"])
@pytest.mark.parametrize(
    "judged", [JUDGMENTS, AS_LISTS, changed(JUDGMENTS, "bm25", range(5))], ids=["long", "lists", "own column"]
)
def test_a_forgotten_side_table_is_named(files, flag, judged):
    args, schema, _ = roles_of(judged, **files())
    forgetful = input_of(judged).read_as(args.replace(**{flag: ""}))
    assert f"--{flag}" in refusal(lambda: list(read_records(forgetful, schema)))


def test_a_catalogue_that_has_lost_a_column_is_named(files, logged):
    args, schema, _ = roles_of(JUDGMENTS, **files())
    files(renamed(CATALOGUE, price="cost"))
    for judged in (JUDGMENTS, AS_LISTS):
        logged.clear()
        records = read_records(input_of(judged).read_as(args), schema)
        assert column(records, "price") == [[None] * 2, [None] * 3]
        assert any("catalogue.jsonl" in line and "'price'" in line for line in logged)


def test_the_cache_notices_a_changed_side_table(tmp_path, files, logged):
    judged = saved(tmp_path / "judged.csv", JUDGMENTS)

    def fingerprint(**tables):
        return source_of(judged, tmp_path / "scratch", **files(**tables)).fingerprint()

    first = fingerprint()
    assert fingerprint() == first and sum("is unchanged" in line for line in logged) == 1
    assert fingerprint(catalogue=changed(CATALOGUE, "price", [5.5, None, 20.0, 0.25])) != first
    assert fingerprint(queries=changed(QUERIES, "age", [31, 41])) != first


@pytest.mark.parametrize("key", ["movieId", "recipeID", "编号"])
def test_a_narrow_tsv_catalogue_keeps_its_header(files, key):
    catalogue = [{key: one["id"], "title": one["title"], "price": one["price"]} for one in CATALOGUE]
    flags = files(catalogue, ending="tsv") | {"doc_key_column_name": key if key == "编号" else None}
    assert column(records_of(renamed(JUDGMENTS, product_id=key), **flags), "price")[0] == [4.5, 20]


def test_a_catalogue_with_two_likely_keys_is_not_guessed_at(files):
    flags = files(changed(CATALOGUE, "product_id", [2, 1, 4, 3]))
    assert "it is not clear which" in refusal(records_of, renamed(JUDGMENTS, product_id="doc_id"), **flags)
    assert column(records_of(renamed(JUDGMENTS, product_id="id"), **flags), "title") == TITLES


def test_qrels_join_tables_in_memory(files, qrels):
    assert plain(records_of(qrels, **files(ending="frame"))) == renamed(JOINED, grade="label")


def test_a_catalogue_of_examples(tmp_path, files):
    rows = [{name: one for name, one in row.items() if one is not None} for row in CATALOGUE]
    rows = changed(rows, "new", [1, 0, 0, 1])
    flags = files() | {"corpus_file": write_tfrecord(tmp_path / "catalogue.tfrecord", rows)}
    assert plain(records_of(JUDGMENTS, **flags)) == JOINED


def test_an_empty_vector_is_missing(files):
    records = records_of(JUDGMENTS, **files(changed(CATALOGUE, "embedding", [[1, 2], [3, 4], [], [5, 6]])))
    assert column(records, "embedding")[0] == [1, 2, None, None]


def test_a_query_of_any_name_can_be_named(files):
    flags = files(queries=renamed(QUERIES, text="Suche"))
    assert plain(records_of(JUDGMENTS, **flags, query_column_name="Suche")) == renamed(JOINED, query="Suche")


def test_training_warns_of_lists_without_a_query(files, logged):
    roles_of(JUDGMENTS, **files())
    assert not logged
    roles_of(JUDGMENTS, corpus_file=CATALOGUE)
    assert sum("--queries_file" in line for line in logged) == 1


def test_mined_negatives_share_the_other_columns_of_a_single_positive():
    bought = [
        {"query": "shoe", "device": "phone", "product_id": 1, "label": 1},
        {"query": "wool", "device": "desk", "product_id": 2, "label": 1},
    ]
    records = records_of(bought, corpus_file=CATALOGUE, num_negatives=2)
    assert (column(records, "device"), column(records, "label")) == ([["phone"], ["desk"]], [[1, 0, 0]] * 2)
