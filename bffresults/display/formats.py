"""How the cells of each kind of table are rounded."""

from .numbers import fixed, rounded, significant, whole
from .table import Row


def summary_cell(row: Row, column: str) -> str:
    # A long tail inflates the standard deviation, and must not wipe out the quantiles' digits.
    by_quantiles = column not in ("mean", "std") and is_skewed(row)
    return rounded(row[column], _narrow_side(row) if by_quantiles else row["std"])


def is_skewed(row: Row) -> bool:
    """Whether the standard deviation of a summary says little about its bulk."""
    return 0 < _narrow_side(row) < row["std"] / 3


def _narrow_side(row: Row) -> float:
    return float(min(row["q84"] - row["median"], row["median"] - row["q16"]))


def diagnostics_cell(row: Row, column: str) -> str:
    return fixed(row[column], 3 if column == "rhat" else 0)


def measures(rhat: float, ess: float) -> str:
    return f"R-hat {fixed(rhat, 3)}, ESS {whole(ess)}"


def error_cell(row: Row, column: str) -> str:
    return rounded(row[column], row[column])


def estimate_cell(row: Row, column: str) -> str:
    """A value to the digits of its ``uncertainty``, and any spread to two digits of its own."""
    if "uncertainty" not in row:
        return significant(row[column])
    return rounded(row[column], row["uncertainty" if column in ("value", "optimum") else column])


def comparison_cell(row: Row, column: str) -> str:
    if column.endswith("shift"):
        return significant(row[column], 2)
    return fixed(row[column], 1 if column.endswith("mcse") else 2)


def fraction_cell(row: Row, column: str) -> str:
    return fixed(row[column], 2)


def walker_cell(row: Row, column: str) -> str:
    return fixed(row[column], {"longest_stay": 0, "acceptance": 3}.get(column, 2))
