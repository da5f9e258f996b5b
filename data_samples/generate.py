"""Generates the sample product-search sets. Every shopper, brand and product in them is made up.

    python data_samples/generate.py

A good ranker needs all three kinds of input: words (some only as synonyms), numbers and ids.
"""

import csv
import datetime
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SEED = 7
SIZES = {"train": 800, "dev": 150, "test": 150}

# What the catalogue calls a thing → what shoppers also call it.
KINDS = {
    "sofa": "couch",
    "sneakers": "trainers",
    "backpack": "rucksack",
    "flashlight": "torch",
    "sweater": "jumper",
    "rug": "carpet",
    "mug": "cup",
    "stroller": "pram",
    "skillet": "pan",
    "bicycle": "bike",
}
COLOURS = ["red", "blue", "green", "black", "white", "grey", "yellow", "brown"]
STYLES = ["classic", "compact", "deluxe", "everyday", "light", "sturdy", "modern", "travel"]
BRANDS = {"budget": ["pennyo", "thrifta"], "outdoor": ["ridgeway", "fernco"], "luxury": ["aurum", "velluto"]}

SHOP_PRODUCTS = 400
SHOP_SIZES = {"train": 400, "dev": 100, "test": 100}
SHADES = ["Navy Blue", "Sky Blue", "Brick Red", "Forest Green", "Slate Grey", "Black", "White"]
TAGS = ["washable", "recycled", "handmade", "waterproof", "gift idea"]
MATERIALS = ["bamboo", "cotton", "leather", "steel", "wool"]
LIKED_BRANDS = ["aurum", "fernco"]


def product(rng: random.Random, kind: str, colour: str, segment: str) -> dict[str, Any]:
    """One result for a shopper of `segment` who wants a `colour` `kind`."""
    its_kind = kind if rng.random() < 0.5 else rng.choice(list(KINDS))
    its_colour = colour if rng.random() < 0.4 else rng.choice(COLOURS)
    brand = rng.choice([brand for brands in BRANDS.values() for brand in brands])
    rating = round(rng.uniform(2.5, 5), 1)
    appeal = (its_colour == colour) + (brand in BRANDS[segment]) + (rating - 3.5) + rng.gauss(0, 0.25)
    return {
        "doc_id": f"p{rng.randrange(10**6):06}",
        "doc_title": f"{rng.choice(STYLES).title()} {its_colour} {its_kind}",
        "docId_brand": brand,
        # Price, rating (new products have none yet) and sales.
        "dense_features": [
            round(rng.lognormvariate(3.5, 0.8), 2),
            rating if rng.random() > 0.05 else None,
            int(rng.lognormvariate(4, 2)),
        ],
        "label": 0 if its_kind != kind else 1 + (appeal > 0.8) + (appeal > 1.8),
    }


def search(rng: random.Random, uid: str) -> dict[str, Any]:
    kind, colour, segment = rng.choice(list(KINDS)), rng.choice(COLOURS), rng.choice(list(BRANDS))
    products = [product(rng, kind, colour, segment) for _ in range(rng.randint(5, 11))]
    query = f"{colour} {rng.choice([kind, KINDS[kind]])}"
    columns = {name: [one[name] for one in products] for name in products[0]}
    return {"uid": uid, "query": query, "usrId_segment": segment, **columns}


def impressions(rng: random.Random, queries: int, searches: int) -> Iterator[dict[str, Any]]:
    """The log of a shop that puts costly products first, give or take. Rank r is seen 1 / r of the time."""
    for number in range(queries):
        results = search(rng, "")
        for repeat in range(searches):
            prices = [price * rng.lognormvariate(0, 0.5) for price, _, _ in results["dense_features"]]
            order = sorted(range(len(prices)), key=lambda doc: -prices[doc])
            for position, doc in enumerate(order, start=1):
                appeal = (0.05, 0.4, 0.7, 0.95)[results["label"][doc]]
                yield {
                    "uid": f"s{number}-{repeat}",
                    **{name: results[name] for name in ("query", "usrId_segment")},
                    **{name: results[name][doc] for name in ("doc_id", "doc_title", "docId_brand")},
                    "dense_features": json.dumps(results["dense_features"][doc], separators=(",", ":")),
                    "position": position,
                    "label": int(rng.random() < appeal / position),
                }


def listing(rng: random.Random, number: int, kind: str) -> dict[str, Any]:
    """One row of the catalogue. Its colour, tags and material each have only one column to tell them."""
    style, brand = rng.choice(STYLES), rng.choice([brand for brands in BRANDS.values() for brand in brands])
    room, years = rng.choice(["home", "work", "weekends", "the family"]), rng.randint(1, 7)
    return {
        "id": f"p{number:03}",
        "title": f"{style.title()} {kind} {rng.choice('AKMSX')}{rng.randint(10, 99)}",
        "description": f"Made of {rng.choice(MATERIALS)} for {room}, with a {years}-year warranty.",
        "brand": brand,
        "colour": rng.choice(SHADES),
        "tags": rng.sample(TAGS, rng.randint(0, 3)),
        "price": round(rng.lognormvariate(3.5, 0.6), 2),
        "reviews": int(rng.lognormvariate(3, 1.5)),
        "in_stock": rng.random() < 0.8,
        "released": str(datetime.date(2020, 1, 1) + datetime.timedelta(days=rng.randrange(1800))),
        "shipping": {"days": rng.randint(1, 9), "carrier": rng.choice(["post", "courier"])},
        "url": f"https://shop.example/products/{number}",
    }


def judged(rng: random.Random, shelves: dict[str, list[dict[str, Any]]]) -> Iterator[tuple[str, str, int]]:
    """The query, the product and the grade of each judgment for one search."""
    kind = rng.choice(list(KINDS))
    wishes = [rng.choice(SHADES).lower(), rng.choice(TAGS + MATERIALS)][: rng.randint(1, 2)]
    query = " ".join([*wishes, rng.choice([kind, kind, KINDS[kind]])])
    others = [one for name, shelf in shelves.items() if name != kind for one in shelf]
    products = rng.sample(shelves[kind], rng.randint(5, 8)) + rng.sample(others, rng.randint(3, 5))
    for one in rng.sample(products, len(products)):
        offered = [one["colour"].lower(), *one["tags"], *one["description"].split()]
        appeal = sum(wish in offered for wish in wishes) + 0.5 * (one["brand"] in LIKED_BRANDS)
        appeal += 0.5 * (one["reviews"] > 30) + 0.4 * (one["price"] < 30) + 0.3 * (one["released"] > "2023")
        appeal += rng.gauss(0, 0.25) - (not one["in_stock"])
        yield query, one["id"], 0 if one in others else 1 + (appeal > 0.7) + (appeal > 1.5)


def generate_shop(folder: Path) -> None:
    """Writes a catalogue, and judgments that know its products only by their keys."""
    rng = random.Random(SEED)
    kinds = rng.choices(list(KINDS), k=SHOP_PRODUCTS)
    catalogue = [listing(rng, number, kind) for number, kind in enumerate(kinds, start=1)]
    shelves = {
        kind: [one for one, its in zip(catalogue, kinds, strict=True) if its == kind] for kind in KINDS
    }
    folder.mkdir(exist_ok=True)
    (folder / "catalogue.jsonl").write_text("".join(json.dumps(one) + "\n" for one in catalogue))
    for split, size in SHOP_SIZES.items():
        with open(folder / f"{split}.tsv", "w", newline="") as file:
            table = csv.writer(file, delimiter="\t", lineterminator="\n")
            table.writerow(["query_id", "query", "doc_id", "grade"])
            table.writerows(
                (f"{split}-{index}", *row) for index in range(size) for row in judged(rng, shelves)
            )


def generate(folder: Path) -> None:
    rng = random.Random(SEED)
    for split, size in SIZES.items():
        lines = (json.dumps(search(rng, f"{split}-{index}")) + "\n" for index in range(size))
        (folder / f"{split}.jsonl").write_text("".join(lines))
    rows = list(impressions(rng, queries=200, searches=6))
    with open(folder / "clicks.csv", "w", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        table.writeheader()
        table.writerows(rows)
    generate_shop(folder / "shop")


if __name__ == "__main__":
    generate(Path(__file__).parent)
