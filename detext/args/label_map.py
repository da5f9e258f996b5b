"""Parses --label_map, which gives each named grade a number."""

import math
import re

from detext.errors import DetextError


def label_key(name: str) -> str:
    """Returns the form in which a label is looked up. It ignores case, spacing and a number's spelling."""
    try:
        return f"{float(name):g}"
    except ValueError:
        return " ".join(name.casefold().split())


def parse_label_map(entries: list[str]) -> dict[str, float]:
    """Returns the numbers of NAME=NUMBER entries, by the `label_key` of each name."""
    grades = {}
    for entry in entries:
        found = re.fullmatch(r"(.+)[=:]\s*(\d+\.?\d*|\.\d+)", entry)
        if not found or not math.isfinite(float(found[2])):
            raise DetextError(
                f"--label_map: {entry!r} is not NAME=NUMBER. Write Exact=2 Partial=1 Irrelevant=0."
            )
        grades[label_key(found[1])] = float(found[2])
    return grades
