"""What ``uncertainty`` returns."""

from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from ..checks.verdict import Problem
from ..display import formats
from ..display.overview import MAX_ROWS, list_html, overview_html, overview_text
from ..display.table import Table
from ..stats import summaries
from .layout import Layout, join
from .widths import Widths


class Uncertainty(dict[str, Tensor]):
    """name → a tensor of that parameter's shape. A lone tensor has the name ``"params"``.

    Attributes:
        kind: ``marginal``, ``conditional``, or ``hessian`` for the raw diagonal.
        exact: whether it comes from the whole Hessian rather than from random probes.
        n_products: how many Hessian-vector products it took.
        error: name → the standard error of each estimate; zero if exact.
        covariance: over all elements in order, for exact marginals; else None.
        problems: a sentence for each saddle, flat direction or missed optimum.
    """

    def __init__(
        self,
        kind: str,
        layout: Layout,
        point: Tensor,
        widths: Widths,
        problems: list[Problem],
        *,
        exact: bool,
        n_products: int,
    ) -> None:
        super().__init__(layout.split(widths.values))
        self.kind, self.exact, self.n_products, self.problems = kind, exact, n_products, problems
        self.error = layout.split(widths.errors)
        self.covariance = widths.covariance
        self._layout, self._point = layout, point

    @cached_property
    def correlation(self) -> Tensor | None:
        """From ``covariance``; None without it."""
        return None if self.covariance is None else summaries.correlation(self.covariance)

    def summary(self) -> Table:
        """element → ``value`` and ``uncertainty`` (or ``hessian``); if estimated, ``error``."""
        return self._table(len(self._point))

    def _table(self, count: int) -> Table:
        columns = {"value": self._point}
        columns["hessian" if self.kind == "hessian" else "uncertainty"] = join(self.values())
        if not self.exact:
            columns["error"] = join(self.error.values())
        rows = zip(*(column[:count].tolist() for column in columns.values()), strict=True)
        labels = map(self._layout.label, range(min(count, len(self._point))))
        return Table.of(labels, list(columns), rows, formats.estimate_cell)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """A lone tensor in its shape; else all elements in order."""
        values = join(self.values())
        shaped = values if self._layout.is_named else values.view(self._layout.shapes[0])
        return np.asarray(shaped.cpu().numpy(), dtype=dtype)

    @property
    def _title(self) -> str:
        what = "Hessian diagonal" if self.kind == "hessian" else f"{self.kind} uncertainty"
        how = "exact" if self.exact else "estimated"
        return f"{what[0].upper()}{what[1:]}, {how} from {self.n_products:,} products"

    def __repr__(self) -> str:
        notes = "\n".join(f"- {problem}" for problem in self.problems)
        return overview_text(self._title, notes, self._table(MAX_ROWS), len(self._point))

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        notes = list_html(self.problems)
        return overview_html(self._title, notes, self._table(MAX_ROWS), len(self._point))
