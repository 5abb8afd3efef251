"""How a run or a fit shows itself: a title, what is wrong with it, and the top of its table."""

import html
from collections.abc import Iterable

from .escape import NO_MATH
from .table import Table

MAX_ROWS = 40


def overview_text(title: str, findings: str, table: Table, rows: int) -> str:
    """``rows`` is the length of the whole table."""
    parts = [title, findings, repr(table.head(MAX_ROWS)), _rest(rows, "summary()")]
    return "\n".join(filter(None, parts))


def overview_html(title: str, findings: str, table: Table, rows: int) -> str:
    """``findings`` is HTML."""
    rest = _rest(rows, "<code>summary()</code>")
    return (
        f'<div class="{NO_MATH}">{title and f"<p>{html.escape(title)}</p>"}'
        f"{findings}{table.head(MAX_ROWS)._repr_html_()}{rest and f'<p>{rest}</p>'}</div>"
    )


def list_html(items: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{html.escape(item)}</li>' for item in items)}</ul>"


def _rest(rows: int, call: str) -> str:
    return f"{rows - MAX_ROWS:,} more rows are in {call}." if rows > MAX_ROWS else ""
