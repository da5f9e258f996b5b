"""Renders the pages. Each has no script and loads nothing, and all that comes from data is escaped."""

import re
from typing import Any

import jinja2

from detext import storage
from detext.console import printable
from detext.report import charts, statistics
from detext.report.comparison import Comparison
from detext.report.past_clicks import CLICK_RATE
from detext.spec.schema import PROPENSITY
from detext.version import VERSION

_MOST_IMPORTANCES = 25
_START = re.compile(rb"\s*<!doctype html>\s*<html[^>]*>\s*<head>\s*(<meta[^>]*>\s*)*<title>DeText report: ")


def is_report(path: str) -> bool:
    """Whether the file is a page that `render` made."""
    with storage.open_read(path) as stream, storage.explained("read", path):
        return bool(_START.match(stream.read(4096)))


def rendered(template: str, **values: Any) -> str:
    """Returns one of the pages in `templates`, filled with the values."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("detext.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return printable(templates.get_template(template).render(charts=charts, version=VERSION, **values))


def render(comparison: Comparison) -> str:
    """Returns a run's report."""
    evidence = comparison.evidence
    best_step = evidence.results.get("best_step")
    return rendered(
        "report.html",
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
        is_corrected=PROPENSITY in evidence.auxiliary,
        has_past_clicks=CLICK_RATE in evidence.scores,
        reliability=evidence.reliability and charts.reliability_chart(evidence.reliability["bins"]),
        has_dev=any(one["name"] == "dev" for one in evidence.data),
        statistics=statistics,
    )
