import pytest

from detext.ingest.roles.display import report_roles
from detext.ingest.roles.inference import find_roles
from test.ingest.catalogues import CATALOGUE, JUDGMENTS, changed, column, found_roles, plain, renamed, saved
from test.ingest.reading import input_of, records_of, refusal, roles_of, schema_of
from test.support import write_tfrecord

# 30 lists of 3 documents. No column but the label says which is best.
TABLE = [
    {
        "qid": row // 3,
        "query": f"query {row // 3}",
        "device": ["phone", "desk"][row // 3 % 2],
        "hour": row // 3 % 24,
        "doc_id": row,
        "title": f"title {row}",
        "brand": ["Acme Ltd", "Bolt"][row % 2],
        "price": row % 7 + 0.5,
        "url": f"https://shop.example/{row}",
        "currency": "EUR",
        "position": row % 3,
        "label": int(row % 3 == row // 3 % 3),
    }
    for row in range(90)
]
ROLES = {
    "device": "query_category",
    "hour": "query_number",
    "title": "text",
    "brand": "category",
    "price": "number",
}
JUDGED = renamed(JUDGMENTS, query_id="query")


def only(rows, *names):
    return [{name: row[name] for name in names} for row in rows]


def test_without_all_columns_names_decide_and_the_log_offers_the_others(logged):
    found = find_roles(input_of(TABLE, all_columns=False))
    assert found.schema.inputs == {"query", "title", "label", "position"} and not found.schema.kinds
    report_roles(found)
    assert "--all_columns" in logged[-1] and "brand" in logged[-1]


@pytest.mark.parametrize("ending", ["csv", "parquet", "jsonl"])
def test_all_columns_of_a_single_table(tmp_path, ending):
    assert found_roles(saved(tmp_path / f"a.{ending}", TABLE)) == ROLES


def test_all_columns_of_rows_that_hold_lists():
    lists = [
        {name: [row[name] for row in TABLE[at : at + 3]] for name in TABLE[0]}
        | only(TABLE, "qid", "query", "device", "hour")[at]
        for at in range(0, len(TABLE), 3)
    ]
    assert found_roles(lists) == ROLES
    assert plain(records_of(lists)) == plain(records_of(TABLE))


def test_the_log_gives_each_role_and_its_reason(logged):
    report_roles(find_roles(input_of(TABLE)))
    lines = [" ".join(line.split()) for line in logged]
    for expected in [
        "brand category 2 short values that recur",
        "hour query_number numbers, constant within each list",
        "url not used URLs or paths",
        "currency not used the same everywhere",
        "position position the labels look like clicks",
    ]:
        assert any(expected in line for line in lines), expected
    assert not any("--all_columns" in line for line in lines)


def test_columns_can_be_ignored_or_given_a_role():
    found = found_roles(TABLE, ignore_column_names=["b*", "hour"], column_roles=["price=category"])
    assert found == {"device": "query_category", "title": "text", "price": "category"}
    assert found_roles(TABLE, column_roles=["position=number"]) == ROLES | {"position": "number"}


@pytest.mark.parametrize("flags", [{"ignore_column_names": ["prize"]}, {"column_roles": ["prize=number"]}])
def test_a_misspelt_column_is_refused(flags):
    error = refusal(roles_of, TABLE, **flags)
    assert f"--{next(iter(flags))}" in error and "'prize'" in error and "price" in error


def test_named_columns_are_the_only_ones_taken_from_a_catalogue():
    flags = {"doc_text_column_names": ["title"], "dense_ftrs_column_names": ["price", "added"]}
    first, _ = plain(records_of(JUDGED, corpus_file=CATALOGUE, **flags))
    assert first == {
        "query": ["a"],
        "grade": [2, 0],
        "title": ["red shoe", "Café, 2 l"],
        "price": [4.5, 20],
        "added": [1, None],
    }


def test_numbers_beside_a_query_that_has_no_text_to_match():
    rows = only(TABLE, "query", "device", "price", "hour", "label")
    records = records_of(rows)
    assert len(records) == 30
    assert plain(records)[1] == {"price": [3.5, 4.5, 5.5], "hour": [1, 1, 1], "label": [0, 1, 0]}


def test_a_classifier():
    rows = changed(only(TABLE, "title", "brand", "price", "url"), "label", ["spam", "ham", "ham"] * 30)
    assert schema_of(rows).class_names == ["ham", "spam"]
    first = plain(records_of(rows))[0]
    assert first == {"title": ["title 0"], "brand": ["Acme Ltd"], "price": [0.5], "label": [1]}


def test_a_weight_that_varies_within_a_list_is_a_feature():
    rows = renamed(TABLE, price="weight")
    assert schema_of(rows).weight == ""
    assert found_roles(rows)["weight"] == "number"


@pytest.mark.parametrize("leak", [lambda label: 3.5 * label, lambda label: ["kept", "sold"][label]])
def test_a_column_that_gives_the_label_away_is_left_out(leak):
    assert found_roles([row | {"after": leak(row["label"])} for row in TABLE]) == ROLES


def test_a_leak_in_a_catalogue_is_found_whatever_the_keys_look_like():
    catalogue = [{"id": f"{row['doc_id']:03}", "title": row["title"], "sold": row["label"]} for row in TABLE]
    assert found_roles(only(TABLE, "query", "doc_id", "label"), corpus_file=catalogue) == {"title": "text"}


@pytest.mark.parametrize("ending", ["jsonl", "parquet", "frame"])
def test_nested_objects_and_lists(tmp_path, ending):
    cast = [[{"name": "Ann Lee"}, {"name": "Bo"}], [], [{"name": "Bo"}], None]
    catalogue = changed(only(CATALOGUE, "id", "title"), "cast", cast)
    catalogue = changed(catalogue, "price", [{"net": 1, "tax": {"rate": 0.5}}, {"net": 2}, None, {"net": 4}])
    flags = {"corpus_file": saved(tmp_path / f"catalogue.{ending}", catalogue)}
    nested = {"cast.name": "categories", "price.net": "number", "price.tax.rate": "number"}
    assert found_roles(JUDGED, **flags) == {"title": "text", **nested}
    records = records_of(JUDGED, **flags)
    assert column(records, "cast.name") == [["Ann Lee\nBo", "Bo"], ["", "", "Ann Lee\nBo"]]
    assert column(records, "price.net") == [[1, None], [4, 2, 1]]
    assert found_roles(JUDGED, **flags, ignore_column_names=["price"]).keys() == {"title", "cast.name"}


def test_nested_objects_in_a_single_table():
    rows = [
        {"query": row["query"], "label": row["label"], "user": {"hour": row["hour"]}, "item": own}
        for row, own in zip(TABLE, only(TABLE, "title", "price"), strict=True)
    ]
    assert plain(records_of(rows))[1] == {
        "query": ["query 1"],
        "label": [0, 1, 0],
        "user.hour": [1, 1, 1],
        "item.title": ["title 3", "title 4", "title 5"],
        "item.price": [3.5, 4.5, 5.5],
    }


def test_an_attribute_that_only_late_rows_have():
    catalogue = [{"id": 5 + row, "title": f"thing {row}"} for row in range(300)] + CATALOGUE
    assert column(records_of(JUDGED, corpus_file=catalogue), "price") == [[4.5, 20], [0.25, None, 4.5]]


@pytest.mark.parametrize("is_joined", [True, False])
def test_lists_that_a_csv_file_spells_as_text(tmp_path, is_joined):
    rows = changed(only(CATALOGUE, "id", "title"), "cast", [["Ann Lee", "O'Neil"], [], ['"Bo"'], None])
    rows = changed(rows, "embedding", [[1, 0.5], None, [3, 0.5], [4, -1e-3]])
    judged = [{"query": "hat", "doc_id": key, "label": key % 2} for key in (1, 2, 3)]
    if is_joined:
        records = records_of(judged, corpus_file=saved(tmp_path / "a.csv", rows))
    else:
        table = [one | row for one, row in zip(judged, rows, strict=False)]
        records = records_of(saved(tmp_path / "a.csv", table))
    assert column(records, "cast") == [["Ann Lee\nO'Neil", "", '"Bo"']]
    assert column(records, "embedding") == [[1, 0.5, None, None, 3, 0.5]]


def test_a_column_that_is_lost_only_for_its_spelling_is_warned_of(logged):
    assert "price" not in found_roles(
        JUDGED, corpus_file=changed(CATALOGUE, "price", ["$1", "$2", "$3", "$4"])
    )
    [warning] = logged
    assert "'price' is not used" in warning and "plain numbers" in warning


def test_a_feature_may_be_named_as_a_score():
    rows = only(renamed(TABLE, price="prop_review_score"), "qid", "prop_review_score", "position", "label")
    assert list(schema_of(rows).dense) == ["prop_review_score"]


def test_a_named_feature_is_the_only_one():
    assert schema_of(TABLE, dense_ftrs_column_names=["price"]).inputs == {"price", "position", "label"}


def test_conventional_names_keep_their_roles_beside_other_columns():
    schema = schema_of(renamed(TABLE, title="doc_title", brand="doc_brand", device="user_device"))
    assert (schema.doc_text, schema.user_text) == (["doc_brand", "doc_title"], ["user_device"])
    assert schema.kinds == {"hour": "number", "price": "number"}


def test_records_keep_their_roles_by_name(tmp_path):
    row = {"query": "hat", "doc_title": ["a hat", "a shoe"], "price": [1.5, 2.5], "label": [1.0, 0.0]}
    assert schema_of(write_tfrecord(tmp_path / "a", [row])).inputs == {"query", "doc_title", "label"}


def test_positives_alone_keep_only_their_texts_so_that_negatives_can_be_mined():
    positives = [row for row in only(TABLE, "query", "title", "price", "label") if row["label"]]
    assert schema_of(positives).inputs == {"query", "title", "label"}


def test_the_parts_of_a_sparse_column_are_no_features():
    row = {"query": "hat", "doc_title": ["a hat", "a shoe"], "label": [1, 0]}
    rows = [row | {"x_indices0": [0, 1], "x_indices1": [at, 3], "x_values": [0.5, at]} for at in range(3)]
    assert schema_of(rows).inputs == {"query", "doc_title", "label"}


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_one_late_row_shows_that_a_column_is_not_constant(tmp_path, ending):
    rows = [
        {"qid": row // 3, "price": row % 7, "stock": 1, "hour": row // 3 % 24, "label": row % 2}
        for row in range(60_000)
    ]
    rows[51_234] |= {"stock": 0, "hour": 99}
    expected = dict.fromkeys(("price", "stock", "hour"), "number")
    assert found_roles(saved(tmp_path / f"a.{ending}", rows)) == expected
