import datetime
import decimal

import pytest

from detext.ingest.roles.kinds import kind_of

COUNT = 40


def each(pattern):
    return [pattern.format(number) for number in range(10, 10 + COUNT)]


def recurring(*values):
    return list(values) * (COUNT // len(values))


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("blurb", each("a fine thing, number {}"), "text"),
        ("title", recurring("Hat", "Shoe"), "text"),
        ("title", each("[REC] {} [HD]"), "text"),
        ("product_name", recurring("Wool hat", "Red shoe"), "text"),
        ("productName", recurring("Wool hat", "Red shoe"), "text"),
        ("名称", each("红色运动鞋{}号"), "text"),
        ("الوصف", each("حذاء رياضي أحمر مقاس {}"), "text"),
        ("reviews", [[f"{text} " * 9, "fine"] for text in each("a long review {}")], "texts"),
        ("finish", recurring("Blue Black", "Blue", "Black Blue"), "category"),
        ("颜色", recurring("红色", "蓝色"), "category"),
        ("place", recurring("Paris, France", "Lyon, France", "Rome, Italy"), "category"),
        ("brand", ["Acme", "Bolt", "Crux"], "category"),
        ("brand_id", recurring(3, 4), "category"),
        ("sellerId", recurring(3, 4), "category"),
        ("zip", each("941{}"), "category"),
        ("zipcode", each("941{}"), "category"),
        ("postalCode", each("941{}"), "category"),
        ("area", recurring("02134", "94110"), "category"),
        ("size", recurring("S", "M", "38", "40"), "category"),
        ("material", [None] * 36 + ["wool", "wool", "silk", "silk"], "category"),
        ("on_sale", [None] * 38 + ["yes", "yes"], "category"),
        ("genres", recurring(["Drama"], ["Drama", "Science Fiction"], []), "categories"),
        ("shelf_ids", recurring([1, 2], [2, 3]), "categories"),
        ("genres", recurring("Drama|Comedy", "Comedy|War", "War", "Drama"), "tags"),
        ("genres", recurring("Action|Drama", "Action|Comedy|War", "Comedy|Drama", "Drama|War"), "tags"),
        ("price", each("{}.99"), "number"),
        ("price", [*each("{},5"), "", "N/A"], "number"),
        ("price", [decimal.Decimal("1.5"), decimal.Decimal(2)], "number"),
        ("year", recurring(1999, 2004), "number"),
        ("stock", recurring("TRUE", "false", ""), "boolean"),
        ("stock", recurring(True, False, None), "boolean"),
        ("added", each("20{}-03-31T10:00:00Z"), "date"),
        ("added", [datetime.date(2024, 3, 1), datetime.datetime(2024, 3, 2, 10), None], "date"),
        ("embedding", [[0.5, number] for number in range(COUNT)], "vector"),
    ],
)
def test_kinds(name, values, kind):
    assert kind_of(name, values).kind == kind


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("sku", each("{}"), "a key"),
        ("model", each("XK-{}"), "a key"),
        ("barcode", [f"400123456{number:04}" for number in range(200)], "a key"),
        ("link", each("https://shop.example/{}"), "URLs"),
        ("poster", each("/a{}.jpg"), "URLs"),
        ("photos", [[one] for one in each("img/{}.png")], "URLs"),
        ("Unnamed: 0", list(range(COUNT)), "row numbers"),
        ("currency", recurring("EUR"), "the same everywhere"),
        ("note", recurring(None, "", []), "empty"),
        ("added", each("01/02/20{}"), "write them as 2024-03-31"),
        ("price", each("${}.99"), "write them as plain numbers"),
        ("price", each("{},99 €"), "write them as plain numbers"),
        ("embedding", each("[0.{}, -0.25, 1e-3]"), "give them as lists"),
        ("added", each("{} Mar 2024"), "write them as 2024-03-31"),
        ("price", [*each("{}.5"), *["#DIV/0!"] * 8], "numbers beside values such as '#DIV/0!'"),
        ("history", recurring([0.5], [0.5, 1.5]), "differ in length"),
    ],
)
def test_what_is_left_out_says_why(name, values, reason):
    found = kind_of(name, values)
    assert found.kind is None and reason in found.reason
