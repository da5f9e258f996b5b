"""The position, the time and the outcomes, on each path on which columns are chosen by default."""

import datetime
import json

import numpy as np
import pandas as pd
import pytest

from detext.ingest.roles.display import report_roles
from detext.ingest.roles.inference import find_roles
from test.ingest.catalogues import saved
from test.ingest.reading import input_of, records_of, refusal, roles_of, schema_of
from test.support import command, public_data, train

SIZE, SEARCHES = 6, 200
ROWS = SIZE * SEARCHES
SEARCH, PLACE = np.divmod(np.arange(ROWS), SIZE)
START = 1_700_000_000
PATHS = ["numbers", "texts", "names", "joined", "lists"]


def drawn(seed):
    return np.random.default_rng(seed).random(ROWS)


def noise(seed):
    return np.random.default_rng(seed).normal(size=ROWS)


QUALITY = noise(0)
CLICK = (drawn(1) < 0.8 / (1 + np.exp(-QUALITY)) / (1 + PLACE / 2)).astype(int)
GRADE = np.clip(np.round(QUALITY + 1.5), 0, 3).astype(int)


def table(**columns):
    """One row for each impression, of 20 queries that are each searched for 10 times."""
    keys = {
        "uid": SEARCH,
        "query": [f"query {one % 20}" for one in SEARCH],
        "doc_id": SEARCH % 20 * SIZE + PLACE,
    }
    return pd.DataFrame(keys | {"quality": QUALITY} | columns)


def judgments(**columns):
    return table(**columns).assign(query=[f"query {one}" for one in SEARCH], doc_id=range(ROWS))


def found_on(path, frame, **flags):
    if path != "numbers":
        frame = frame.assign(title=[f"thing {key}" for key in frame["doc_id"]])
    if path == "joined":
        flags["corpus_file"] = frame[["doc_id", "title"]].drop_duplicates()
        frame = frame.drop(columns="title")
    if path == "lists":
        frame = [
            one.to_dict("list") | {"uid": uid, "query": one["query"].iloc[0]}
            for uid, one in frame.groupby("uid")
        ]
    return find_roles(input_of(frame, all_columns=False if path == "names" else None, **flags))


@pytest.mark.parametrize("path", PATHS)
def test_a_click_log_uses_its_position_and_its_time(path):
    schema = found_on(path, table(label=CLICK, position=PLACE + 1, timestamp=START + 3600 * SEARCH)).schema
    assert (schema.position, schema.time) == ("position", "timestamp")
    assert set(schema.dense) == (set() if path == "names" else {"quality"})


@pytest.mark.parametrize(
    ("frame", "column"),
    [
        (table(label=CLICK, rank=PLACE), "rank"),
        (judgments(clicked=CLICK, Rank=3 * PLACE + 10), "Rank"),
        (judgments(label=CLICK, displayPosition=PLACE), "displayPosition"),
        (table(click=CLICK, pos=np.where(drawn(2) < 0.1, np.nan, PLACE)), "pos"),
        (table(label=CLICK * (1 + (drawn(2) < 0.3)), position=PLACE), "position"),
        (judgments(label=GRADE, position=PLACE), ""),
        (judgments(relevance=CLICK, position=PLACE), ""),
        (judgments(label=CLICK, rank=PLACE), ""),
        (table(label=(PLACE < 2) * 1, position=PLACE), ""),
        (table(click=CLICK, position=np.where(CLICK, PLACE, np.nan)), ""),
        (table(click=CLICK, position=drawn(2)), ""),
        (table(click=CLICK, position=["left", "right"] * (ROWS // 2)), ""),
        (table(click=CLICK, position=SEARCH), ""),
        (table(click=CLICK, bm25_rank=PLACE), ""),
    ],
)
def test_only_a_log_has_positions(frame, column):
    assert schema_of(frame).position == column


@pytest.mark.parametrize(
    "flags",
    [
        {"position_column_name": ""},
        {"ignore_column_names": ["position"]},
        {"column_roles": ["position=number"]},
        {"dense_ftrs_column_names": ["position"]},
        {"propensity_column_name": "chance"},
        {"task_type": "binary_classification"},
    ],
)
def test_flags_that_leave_the_position_unused(flags):
    assert not schema_of(table(click=CLICK, position=PLACE, chance=1 / (1 + PLACE)), **flags).position


@pytest.mark.parametrize("flags", [{}, {"position_column_name": ""}])
def test_a_column_that_follows_from_the_position_is_left_out(flags):
    frame = table(click=CLICK, position=PLACE, chance=1 / (1 + PLACE))
    assert list(schema_of(frame, **flags).dense) == ["quality"]


def test_a_named_position_must_hold_positions():
    assert "whole number" in refusal(roles_of, table(click=CLICK), position_column_name="quality")


def moments(seconds, form="%Y-%m-%d %H:%M:%S"):
    return [
        datetime.datetime.fromtimestamp(START + one, datetime.timezone.utc).strftime(form) for one in seconds
    ]


HOURS = 3600 * np.random.default_rng(3).permutation(SEARCHES)[SEARCH]


@pytest.mark.parametrize(
    ("columns", "time"),
    [
        ({"ts": 1000 * (START + HOURS + PLACE)}, "ts"),
        ({"eventTime": moments(HOURS + 20 * PLACE)}, "eventTime"),
        ({"date_time": pd.to_datetime(START + HOURS, unit="s")}, "date_time"),
        ({"date": moments(HOURS, "%Y-%m-%d")}, "date"),
        ({"dt": list(map(int, moments(HOURS, "%Y%m%d")))}, "dt"),
        ({"day": HOURS // 86400}, "day"),
        ({"when": moments(HOURS), "check_in": moments(HOURS + 999)}, "when"),
        ({"date": moments(HOURS, "%Y-%m-%d"), "timestamp": START + HOURS}, "timestamp"),
        ({"timestamp": moments(HOURS, "%m/%d/%Y %H:%M")}, "timestamp"),
        ({"when": moments(HOURS), "other": moments(HOURS + 999)}, ""),
        ({"created_at": moments(86400 * PLACE)}, ""),
        ({"published": moments(86400 * PLACE + HOURS)}, ""),
        ({"checkin_date": moments(HOURS, "%Y-%m-%d")}, ""),
        ({"day": SEARCH % 7}, ""),
        ({"time": drawn(2)[SEARCH]}, ""),
        ({"date": ["2024-01-01"] * ROWS}, ""),
    ],
)
def test_which_column_is_the_time(columns, time):
    schema = schema_of(table(click=CLICK, **columns))
    assert schema.time == time
    assert not (time and {"date", "timestamp", time} & set(schema.dense))


def test_a_first_day_may_fill_the_start_of_a_log():
    day = table(click=CLICK, date="2024-01-01")
    days = [day.assign(uid=SEARCH + at * SEARCHES) for at in range(8)]
    assert schema_of(pd.concat([*days, day.assign(uid=-1 - SEARCH, date="2024-01-02")])).time == "date"


def test_without_a_list_key_only_a_time_that_pages_share_counts():
    log = table(click=CLICK, title="thing", timestamp=START + HOURS).drop(columns="uid")
    assert schema_of(log).time == "timestamp"
    assert not schema_of(log.assign(timestamp=START + np.arange(ROWS))).time
    assert not schema_of(log.assign(timestamp=START + 86400 * PLACE)).time  # The document's own.


def test_a_catalogues_date_is_not_the_time():
    catalogue = [
        {"id": key, "title": f"thing {key}", "date": f"2024-01-{1 + key // SIZE}"} for key in range(120)
    ]
    schema = schema_of(table(click=CLICK), corpus_file=catalogue)
    assert not schema.time and "date" in schema.dense


BOOKED = CLICK * (drawn(2) < 0.6)
OUTCOMES = {
    "booking_bool": BOOKED,
    "gross_bookings_usd": np.where(BOOKED, 100 + 500 * drawn(3), np.nan),
    "dwell_time": 5 * drawn(4) + 3 * CLICK,
    "x1": CLICK * (drawn(5) < 0.2) * drawn(6),
    "x2": np.where(CLICK & (drawn(7) < 0.5), drawn(8), -1),
    "x3": 3 * drawn(9) + 20 * CLICK,
    "x4": np.where(drawn(10) < 0.003, 1, BOOKED),
    "x5": 1 - CLICK,
    "final_price": BOOKED * drawn(22),
    "prior_value": BOOKED * drawn(23),
    "seconds_viewed": 3 * CLICK + noise(11),
}
HONEST = {
    "bm25": 5 * CLICK + noise(12),
    "seller_rating": 3 * CLICK + noise(20),
    "ctr": 3 * CLICK + noise(21),
    "x6": 4 * CLICK + noise(13),
    "exact_match": CLICK * (drawn(14) < 0.4),
    "past_click_rate": (0.3 * CLICK + 0.2 * drawn(15)) * (drawn(16) < 0.3 + 0.6 * CLICK),
    "avg_dwell_time": drawn(17) + CLICK / 2,
    "x7": np.maximum(CLICK, drawn(18) < 0.5),
    "x8": (drawn(19) < 0.02 + 0.5 * CLICK) * 1,
    "x9": CLICK * (np.cumsum(CLICK) < 4),
}


@pytest.mark.parametrize("path", PATHS)
def test_outcomes_are_left_out_and_honest_features_stay(path, logged):
    found = found_on(path, table(click=CLICK, **OUTCOMES, **HONEST))
    assert found.outcomes.keys() == OUTCOMES.keys()
    assert set(found.schema.dense) == (set() if path == "names" else {"quality", *HONEST})
    report_roles(found)
    for name in OUTCOMES:
        [line] = [line for line in logged if name in line.replace(",", " ").split()]
        assert "not used" in line and "outcome" in line
    assert any(f"set on {BOOKED.sum() / CLICK.sum():.0%} of the positives" in line for line in logged)


@pytest.mark.parametrize("ending", ["csv", "parquet", "jsonl", "xlsx"])
def test_outcomes_in_any_format_and_order(tmp_path, ending):
    frame = table(
        click=CLICK, title="thing", doc_note=np.where(BOOKED, "thanks a lot", None), paid=BOOKED > 0
    )
    frame["status"] = np.where(
        CLICK, np.where(BOOKED, "kept", "left"), np.where(drawn(3) < 0.5, "seen", "unseen")
    )
    rows = frame.sort_values("click").astype(object).where(frame.notna(), None).to_dict("records")
    found = find_roles(input_of(saved(tmp_path / f"a.{ending}", rows)))
    assert found.outcomes.keys() == {"doc_note", "paid", "status"} and found.schema.doc_text == ["title"]


def test_a_long_file_that_starts_with_all_its_negatives():
    frame = pd.concat([table(click=CLICK, x=BOOKED)] * 10).sort_values("click")
    assert list(schema_of(frame).dense) == ["quality"]


def test_what_comes_with_a_click_leaks_a_purchase():
    frame = table(label=BOOKED, clicked=CLICK, x=CLICK * drawn(3))
    assert list(schema_of(frame).dense) == ["quality"]


def test_a_label_that_is_a_features_threshold_keeps_the_feature(logged):
    assert list(schema_of(table(label=QUALITY > 0.7)).dense) == ["quality"]
    assert any("'quality' alone gives the label away" in line for line in logged)


@pytest.mark.parametrize("name", ["ctr", "user_rating"])
def test_a_rate_or_a_rating_that_the_label_was_cut_from(name):
    assert list(schema_of(table(label=drawn(2) > 0.7, **{name: drawn(2)})).dense) == ["quality"]


def test_a_documents_own_attribute_stays():
    is_new = table()["doc_id"] % 7 == 0
    assert "x" in schema_of(table(click=CLICK | is_new, x=is_new)).dense


@pytest.mark.parametrize("top", [1, 3])
def test_the_grades_that_make_up_the_label(top):
    raters = {f"r{at}": np.clip(np.round((QUALITY + noise(at + 1) + 1) * top / 2), 0, top) for at in range(3)}
    label = np.median(list(raters.values()), 0)
    stars = np.clip(np.round(label + top * noise(5)), 0, top)
    assert set(schema_of(judgments(label=label, stars=stars, **raters)).dense) == {"quality", "stars"}


def test_named_grades_and_classes_that_a_column_repeats():
    names = np.array(["bad", "fair", "good", "best"])[GRADE]
    frame = judgments(label=names, gain=10.0**GRADE)
    mapping = ["bad=0", "fair=1", "good=2", "best=3"]
    assert list(schema_of(frame, label_map=mapping).dense) == ["quality"]
    assert list(schema_of(frame[["label", "quality", "gain"]]).dense) == ["quality"]


def test_a_role_or_a_feature_flag_keeps_an_outcome():
    frame = table(click=CLICK, booking_bool=BOOKED, dwell_time=CLICK * drawn(3))
    assert set(schema_of(frame, column_roles=["dwell_time=number"]).dense) == {"quality", "dwell_time"}
    assert list(schema_of(frame, dense_ftrs_column_names=["booking_bool"]).dense) == ["booking_bool"]


def test_outcomes_alone_are_refused():
    assert "leak the label" in refusal(records_of, table(click=CLICK, x=BOOKED).drop(columns="quality"))


def test_a_catalogue_loses_only_a_tally_of_the_labels(logged):
    catalogue = pd.DataFrame(
        {"id": range(ROWS), "title": "thing", "sold": CLICK * 3, "size": CLICK + drawn(2)}
    )
    found = find_roles(input_of(judgments(label=CLICK), corpus_file=catalogue))
    assert list(found.outcomes) == ["sold"] and "size" in found.schema.dense
    assert sum("'size' alone gives the label away" in line for line in logged) == 1


def test_the_raters_of_a_real_collection_whatever_their_names():
    frame = pd.read_csv(public_data("icecat", "Broad_Query_Set_individual_ratings.csv"))
    raters = [f"agent_{one}_rating" for one in (1, 2, 3)]
    for names in (raters, ["a", "b", "c"]):
        renamed = frame.rename(columns=dict(zip(raters, names, strict=True)))
        found = find_roles(input_of(renamed, label_column_name="final_rating"))
        assert list(found.outcomes) == names and not found.schema.dense


def test_real_features_all_stay():
    lists = pd.read_json(public_data("mq2008", "train.jsonl"), lines=True)
    frame = pd.DataFrame(np.concatenate(lists["dense_features"])).add_prefix("f")
    frame["qid"], frame["label"] = (
        lists["uid"].repeat(lists["label"].map(len)).values,
        np.concatenate(lists["label"]),
    )
    assert set(schema_of(frame).dense) == {
        name for name in frame.filter(like="f") if frame[name].nunique() > 1
    }


@pytest.mark.slow
def test_the_log_inspect_and_the_report_give_the_reason_also_when_retraining(tmp_path):
    path, reason = tmp_path / "log.csv", "of the positives, and on no other"
    log = table(click=CLICK, paid=BOOKED)
    log.to_csv(path, index=False)
    shown = command("inspect", path).stdout
    assert reason in shown and "--all_columns" not in shown
    train(tmp_path / "a", train_file=path, dev_file="", report=True)
    later = log.assign(position=PLACE, timestamp=START + HOURS)
    train(tmp_path / "b", train_file=later, dev_file="", report=True, init_from=tmp_path / "a")
    for run in (tmp_path / "a", tmp_path / "b"):
        assert reason in (run / "logging.txt").read_text() and reason in (run / "report.html").read_text()
    flags = json.loads((tmp_path / "b" / "hparams").read_text())
    assert (flags["position_column_name"], flags["time_column_name"]) == ("position", "timestamp")
