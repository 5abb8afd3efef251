"""Tables that are plain dicts and also print, render and export well."""

import csv
import html
import io
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
import yaml

from ..io.atomic import PathLike, write_text
from ..io.json_file import json_text
from ..io.yaml_file import yaml_text
from . import escape
from .numbers import significant

Row = dict[str, Any]
"""Floats, and text in a column of flags."""
CellFormat = Callable[[Row, str], str]


def _four_digits(row: Row, column: str) -> str:
    return significant(row[column])


class Table(dict[Any, Row]):
    """name → {column → float}. Each ``to_*`` returns text, and writes it if given a path."""

    def __init__(
        self, rows: Any = (), cell_format: CellFormat = _four_digits, index_name: str = "name"
    ) -> None:
        super().__init__(rows)
        self._cell_format, self._index_name = cell_format, index_name

    @classmethod
    def of(
        cls,
        names: Iterable[Any],
        columns: Sequence[str],
        rows: Iterable[Iterable[float]],
        cell_format: CellFormat = _four_digits,
        index_name: str = "name",
    ) -> "Table":
        """From a row of values for each name. ``cell_format(row, column)`` gives a cell's text."""
        named = (dict(zip(columns, row, strict=True)) for row in rows)
        return cls(zip(names, named, strict=True), cell_format, index_name)

    @property
    def columns(self) -> list[str]:
        """The columns' names, in order."""
        return list(dict.fromkeys(column for row in self.values() for column in row))

    def head(self, count: int) -> "Table":
        """The first ``count`` rows."""
        return Table(islice(self.items(), count), self._cell_format, self._index_name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """The columns of numbers."""
        first = next(iter(self.values()), {})
        columns = [column for column in self.columns if not isinstance(first.get(column), str)]
        return np.array([[row[column] for column in columns] for row in self.values()], dtype=dtype)

    def __repr__(self) -> str:
        return "\n".join(
            "  ".join(line).rstrip() for line in _aligned(self._cells(escape.one_line))
        )

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        def line(cells: list[str], tag: str) -> str:
            rest = "".join(f'<{tag} style="text-align:right">{cell}</{tag}>' for cell in cells[1:])
            return f'<tr><th style="text-align:left">{cells[0]}</th>{rest}</tr>'

        header, *rows = self._cells(html.escape)
        body = "".join(line(row, "td") for row in rows)
        return (
            f'<table class="{escape.NO_MATH}" style="font-variant-numeric:tabular-nums">'
            f"<thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>"
        )

    def to_markdown(self, path: PathLike | None = None) -> str:
        """A pipe table, rounded as in print."""
        header, *rows = _aligned(self._cells(escape.markdown))
        dashes = ["-" * max(len(cell) - 1, 1) for cell in header]
        rule = [":" + dashes[0], *(dash + ":" for dash in dashes[1:])]
        return _deliver(
            "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *rows)), path
        )

    def to_latex(self, path: PathLike | None = None) -> str:
        """A ``tabular`` that needs no package."""
        cells = _aligned(self._cells(escape.latex, _latex_number))
        header, *rows = (" & ".join(line) + r" \\" for line in cells)
        begin = rf"\begin{{tabular}}{{l{'r' * len(self.columns)}}}"
        lines = [begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", ""]
        return _deliver("\n".join(lines), path)

    def to_csv(self, path: PathLike | None = None) -> str:
        """With every digit."""
        text, columns = io.StringIO(), self.columns
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(escape.spreadsheet, [self._index_name, *columns]))
        for name, row in self.items():
            cells = [str(name), *map(row.get, columns)]
            writer.writerow([escape.spreadsheet(c) if isinstance(c, str) else c for c in cells])
        return _deliver(text.getvalue(), path)

    def to_json(self, path: PathLike | None = None) -> str:
        """With every digit, and ``null`` for what is not finite."""
        return _deliver(json_text(self), path)

    def to_yaml(self, path: PathLike | None = None) -> str:
        """With every digit."""
        return _deliver(yaml_text(dict(self)), path)

    def export(self, form: str) -> str:
        """``to_<form>()``, or the aligned lines for ``"text"``."""
        return f"{self}\n" if form == "text" else str(getattr(self, f"to_{form}")())

    def _cells(
        self, literal: Callable[[str], str], number: Callable[[str], str] = str
    ) -> list[list[str]]:
        def cell(row: Row, key: str) -> str:
            value = row.get(key, "")
            return literal(value) if isinstance(value, str) else number(self._cell_format(row, key))

        columns = self.columns
        lines = [[literal(text) for text in (self._index_name, *columns)]]
        for name, row in self.items():
            lines.append([literal(str(name)), *(cell(row, key) for key in columns)])
        return lines


def _aligned(lines: list[list[str]]) -> list[list[str]]:
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return [[line[0].ljust(first), *map(str.rjust, line[1:], widths)] for line in lines]


def _latex_number(text: str) -> str:
    if text == "nan":
        return "--"
    powered = re.sub(r"e([+-]\d+)", lambda match: rf"\times10^{{{int(match[1])}}}", text)
    return "$" + powered.replace("inf", r"\infty") + "$"


def _deliver(text: str, path: PathLike | None) -> str:
    if path is not None:
        write_text(path, text)
    return text


# PyYAML represents exact types only, so it must be told that a Table is a dict.
for _representer in (yaml.representer.SafeRepresenter, yaml.SafeDumper, yaml.Dumper):
    _representer.add_representer(Table, yaml.representer.SafeRepresenter.represent_dict)
