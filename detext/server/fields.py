"""Parses a request's JSON, and reads its fields by type. A null counts as a field that is left out."""

import json
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

from detext.server.refusals import Refusal

Fields = dict[str, Any]

_DEEPEST = 16
_SURROGATE = re.compile("[\ud800-\udfff]")
_TYPE_NAMES: dict[type, str] = {dict: "an object", list: "a list", str: "a text"}


def parse(body: bytes | bytearray) -> Fields:
    """Returns the body's object, in which every text is Unicode and every number is finite."""
    try:
        # Python's clients write a table's missing value as NaN.
        fields = json.loads(body.decode("utf-8-sig"), parse_constant=_constant)
    except UnicodeDecodeError as error:
        raise Refusal(f"The body is not UTF-8, at byte {error.start:,}.", 400) from None
    except json.JSONDecodeError as error:
        raise Refusal(f"The body is not JSON, at line {error.lineno}, column {error.colno}.", 400) from None
    except RecursionError:
        raise Refusal(f"The body is nested more than {_DEEPEST} deep.", 400) from None
    except ValueError:
        raise Refusal("The body has a number with too many digits.", 400) from None
    if not isinstance(fields, dict):
        raise wrong_type("The body", "an object", fields)
    _check_values(fields, _unfit)
    return fields


def check_lengths(fields: Mapping[str, Any], most: int) -> None:
    """Refuses a text of more than `most` characters, anywhere in the fields."""
    problem = f"passes the limit of {most:,} characters. Shorten it."
    _check_values(dict(fields), lambda value: problem if type(value) is str and len(value) > most else "")


def cut(value: Any, most: int) -> Any:
    """Returns the value with only the first `most` characters of each text in it."""
    if isinstance(value, dict):
        return {name: cut(one, most) for name, one in value.items()}
    if isinstance(value, list):
        return [cut(one, most) for one in value]
    return value[:most] if isinstance(value, str) else value


def switch(fields: Mapping[str, Any], name: str) -> bool:
    value = fields.get(name)
    if not isinstance(value, bool | None):
        raise wrong_type(name, "true or false", value)
    return bool(value)


def whole_number(fields: Fields, name: str, low: int) -> int | None:
    value = fields.get(name)
    if value is not None and (type(value) not in (int, float) or value % 1 or value < low):
        raise wrong_type(name, f"a whole number from {low}", value)
    return None if value is None else int(min(value, sys.maxsize))


def items(fields: Fields, name: str, most: int) -> list[Any]:
    """Returns a list that must be given, and has at most `most` items."""
    value = fields.get(name)
    if not isinstance(value, list):
        raise wrong_type(name, "a list", value)
    if len(value) > most:
        raise Refusal(f"{name} has {len(value):,} items, and the limit is {most:,}. Split the request.")
    return value


def wrong_type(name: str, expected: str, value: Any) -> Refusal:
    actual = "missing or null" if value is None else _TYPE_NAMES.get(type(value)) or json.dumps(value)
    return Refusal(f"{name} must be {expected}, and is {actual}.")


def _constant(name: str) -> float | None:
    return None if name == "NaN" else float(name)


def _unfit(value: Any) -> str:
    if type(value) is str:
        is_broken = not value.isascii() and _SURROGATE.search(value)
        return "has half of a surrogate pair. Cut texts between characters." if is_broken else ""
    return "is too large a number." if value and abs(value) > sys.float_info.max else ""


def _check_values(fields: Fields, problem_of: Callable[[Any], str]) -> None:
    if message := _first_problem(fields, problem_of, _DEEPEST):
        raise Refusal(message.removeprefix("."))


def _first_problem(nest: Any, problem_of: Callable[[Any], str], depth: int) -> str:
    """Returns the path and the problem of the first value in a list or object that has one, or ""."""
    if not depth:
        return f" is nested more than {_DEEPEST} deep."
    if type(nest) is list and set(map(type, nest)) == {str} and not problem_of("".join(nest)):
        return ""  # What is wrong with a text would be wrong with them all as one.
    for key, value in nest.items() if type(nest) is dict else enumerate(nest):
        if type(value) in (dict, list):
            message = _first_problem(value, problem_of, depth - 1)
        else:
            message = (problem := problem_of(value)) and f" {problem}"
        if message:
            return (f"[{key}]" if isinstance(key, int) else f".{key[:60]}") + message
    return ""
