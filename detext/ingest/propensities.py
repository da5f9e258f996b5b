"""Reads --propensity_file: the chance that each position of a results page is examined."""

import re

from detext import storage
from detext.errors import DetextError, brief


def read_propensities(path: str, first: int = 1) -> list[float]:
    """Returns the propensity of each position, indexed from 0.

    A line holds a position and its propensity, or only the propensity; such lines count from `first`.
    Positions below `first` get the propensity of `first`.
    """
    chances: dict[int, float] = {}
    with storage.open_text(path) as text:
        trimmed = (line.strip().rstrip(",;") for line in text)  # Spreadsheets pad rows with empty cells.
        lines = [(number, line) for number, line in enumerate(trimmed, start=1) if line]
    has_header = bool(lines) and re.match(r"\W*[^\W\d]", lines[0][1])
    layouts = set()
    for number, line in lines[1:] if has_header else lines:
        fields = re.fullmatch(
            r"(?:(\d{1,9})(?:\.0)?\s*[,;\s]\s*)?(\d*[.,]?\d+(?:[eE][-+]?\d+)?)", line.replace('"', "")
        )
        chance = float(fields[2].replace(",", ".")) if fields else 0.0
        position = int(fields[1]) if fields and fields[1] else len(chances) + first
        if not 0 < chance <= 10 or position in chances:
            problem = f"{brief(line)} is not a new position with a chance above 0 and at most 10"
            raise DetextError(f"{path}, line {number}: {problem}. Write lines such as 2,0.5.")
        layouts.add(bool(fields and fields[1]))
        if len(layouts) > 1:  # After a line "1", the line "0,5" must not be read as position 0.
            problem = f"{brief(line)} is laid out unlike the lines above"
            raise DetextError(f"{path}, line {number}: {problem}. Write all lines as 2,0.5, or all as 0.5.")
        chances[position] = chance
    if not chances or min(chances) != first or len(chances) <= max(chances) - min(chances):
        raise DetextError(f"{path} must have every position from {first}, as the log counts, to its last.")
    return [chances.get(position, chances[min(chances)]) for position in range(max(chances) + 1)]
