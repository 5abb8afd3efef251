"""Drawn parameter sets as text."""

from collections.abc import Mapping

import numpy as np

from ..draws.options import MAX_DECIMALS
from ..io.json_file import json_text
from ..io.yaml_file import yaml_text
from .numbers import fixed
from .table import Row, Table


def sets_text(sets: Mapping[str, np.ndarray], leading: list[str], form: str) -> str:
    """YAML and JSON map names to lists, as BFF reads them. Tables have a row for each set."""
    lists = {name: values.tolist() for name, values in sets.items()}
    if form in ("yaml", "json"):
        return yaml_text(lists) if form == "yaml" else json_text(lists)
    rows = list(zip(*lists.values(), strict=True))
    labels = [*leading, *range(1, len(rows) - len(leading) + 1)]
    decimals = {name: _decimals(values) for name, values in sets.items()}

    def cell(row: Row, name: str) -> str:
        places = decimals[name]
        return f"{row[name]:#.7g}" if places is None else fixed(row[name], places)

    return Table.of(labels, list(lists), rows, cell, "set").export(form)


def _decimals(values: np.ndarray) -> int | None:
    """The decimals that the values were rounded to, if any."""
    exact = (places for places in range(MAX_DECIMALS + 1) if (values.round(places) == values).all())
    return next(exact, None)
