"""Parses lists that were saved as the text of a cell, as pandas and NumPy save them."""

import ast
import json
import re
from typing import Any

_LIST_TOKEN = re.compile(
    r"""[bu]?'[^'\\]*(?:\\.[^'\\]*)*'|[bu]?"[^"\\]*(?:\\.[^"\\]*)*"|[^\s,\[\]]+|[\[\]]"""
)


def as_list(cell: Any) -> Any:
    """Parses a list in JSON, Python or NumPy notation. Other cells stay, but empty ones become None."""
    if not (isinstance(cell, str) and cell.startswith("[")):
        return cell or None
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        pass
    # NumPy writes no commas between items, and Python would join two texts that have none.
    source = "".join(token if token == "[" else f"{token}," for token in _LIST_TOKEN.findall(cell))
    try:
        items = ast.parse(source.removesuffix(","), mode="eval").body  # Only parsed: nothing in it runs.
        return _literal(items) if isinstance(items, ast.List) else cell
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return cell


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.List):
        return [_literal(item) for item in node.elts]
    return None if isinstance(node, ast.Name) and node.id == "nan" else ast.literal_eval(node)
