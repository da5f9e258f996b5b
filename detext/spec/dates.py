"""Dates that are written year first, as days since 1970. The patterns suit both `re` and the graph's RE2."""

import datetime
import re

_BLANKS = r"[ \t\r\n]*"  # The two engines differ on what \s is.
# The groups are the year, month, day, hour, minute and second, then the zone's sign, hours and minutes.
DATE = (
    _BLANKS + r"([0-9]{4})[-/]([0-9]{1,2})[-/]([0-9]{1,2})"
    r"(?:[ T]([01]?[0-9]|2[0-4]):([0-5][0-9])(?::([0-5][0-9]|60)(?:\.[0-9]+)?)?"
    r" ?(?:Z|UTC|([+-])([0-9]{2}):?([0-9]{2})?)?)?" + _BLANKS
)
NO_DATE = rf"(?i){_BLANKS}(?:|na|n/a|#n/a|nan|nat|null|none|\\n|0000-00-00(?: 00:00:00)?){_BLANKS}"
SECONDS_IN_DAY = 86400
_EPOCH = datetime.datetime(1970, 1, 1)


def days_of(text: str) -> float:
    """Returns the days since 1970 in UTC, or NaN for a missing date. Raises ValueError for other text."""
    if re.fullmatch(NO_DATE, text):
        return float("nan")
    if not (date := re.fullmatch(DATE, text)):
        raise ValueError(text)
    year, month, day, hour, minute, second = (int(part or 0) for part in date.groups()[:6])
    ahead = (int(date[8] or 0) * 60 + int(date[9] or 0)) * (-1 if date[7] == "-" else 1)
    seconds = (datetime.datetime(year, month, day) - _EPOCH).total_seconds()
    return (seconds + (hour * 60 + minute - ahead) * 60 + second) / SECONDS_IN_DAY
