"""How a run shows itself in a notebook."""

import html
from itertools import islice

from ..checks.verdict import Verdict
from .escape import NO_MATH
from .formats import summary_cell
from .table import Table

MAX_ROWS = 40


def overview_html(title: str, verdict: Verdict, summary: Table) -> str:
    shown = Table(islice(summary.items(), MAX_ROWS), summary_cell)
    hidden = len(summary) - len(shown)
    rest = f"<p>{hidden:,} more rows are in <code>summary()</code>.</p>" if hidden else ""
    return (
        f'<div class="{NO_MATH}"><p>{html.escape(title)}</p>'
        f"{verdict._repr_html_()}{shown._repr_html_()}{rest}</div>"
    )
