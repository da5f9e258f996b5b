"""Renders report.html. The page has no script and loads nothing, and all that comes from data is escaped."""

import re

import jinja2

from detext import storage
from detext.console import printable
from detext.report import charts, statistics
from detext.report.comparison import Comparison
from detext.report.evidence import Evidence
from detext.spec.schema import PROPENSITY
from detext.version import VERSION

_MOST_IMPORTANCES = 25
_START = re.compile(rb"\s*<!doctype html>\s*<html[^>]*>\s*<head>\s*(<meta[^>]*>\s*)*<title>DeText report: ")


def is_report(path: str) -> bool:
    """Whether the file is a page that `render` made."""
    with storage.open_read(path) as stream, storage.explained("read", path):
        return bool(_START.match(stream.read(4096)))


def render(evidence: Evidence, comparison: Comparison) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("detext.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    best_step = evidence.results.get("best_step")
    page = templates.get_template("report.html").render(
        e=evidence,
        c=comparison,
        curves={
            name: charts.line_chart(
                values, best_step if name.startswith("dev") else None, name.endswith("second")
            )
            for name, values in evidence.curves.items()
        },
        examination=evidence.examination and charts.line_chart(evidence.examination, from_zero=True),
        importance=evidence.importance[:_MOST_IMPORTANCES],
        reach=max(abs(end) for test in comparison.tests.values() for end in (*test.interval, 1e-9)),
        is_corrected=PROPENSITY in evidence.signals,
        charts=charts,
        statistics=statistics,
        version=VERSION,
    )
    return printable(page)
