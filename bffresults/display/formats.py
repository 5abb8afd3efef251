"""How the cells of each kind of table are rounded."""

from .numbers import fixed, rounded
from .table import Row


def summary_cell(row: Row, column: str) -> str:
    # A long tail inflates the standard deviation, and must not wipe out the quantiles' digits.
    narrow = min(row["q84"] - row["median"], row["median"] - row["q16"])
    skewed = column not in ("mean", "std") and 0 < narrow < row["std"] / 3
    return rounded(row[column], narrow if skewed else row["std"])


def diagnostics_cell(row: Row, column: str) -> str:
    return fixed(row[column], 3 if column == "rhat" else 0)


def error_cell(row: Row, column: str) -> str:
    return rounded(row[column], row[column])


def correlation_cell(row: Row, column: str) -> str:
    return fixed(row[column], 2)


def walker_cell(row: Row, column: str) -> str:
    return fixed(row[column], {"longest_stay": 0, "acceptance": 3}.get(column, 2))
