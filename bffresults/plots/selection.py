"""Which figures a run gets, and which parameters they show when there are too many."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from ..display.progress import Progress
from ..stats.convergence import MIN_STEPS
from ..stats.summaries import correlation, covariance
from .canvas import offscreen
from .choosing import chosen_names
from .options import FIGURES

if TYPE_CHECKING:
    from ..results import Results

# Up to the first number of parameters all are shown, and beyond it the second.
ALL_PANELS, CHOSEN_PANELS = 40, 24
ALL_PAIRS, CHOSEN_PAIRS = 12, 8
# The corner plot's parameters are sought among so many.
CANDIDATES = 500


@dataclass(frozen=True)
class Selection:
    results: "Results"
    names: list[str]
    corner: list[str]
    note: str
    """Says what was left out of every figure, if anything."""
    corner_note: str

    @classmethod
    def of(cls, results: "Results", names: Iterable[str] | None) -> "Selection":
        total, note, corner_note = len(results.names), "", ""
        if names is not None:
            shown = candidates = chosen_names(results, names)
        elif total <= ALL_PANELS:
            shown = candidates = list(results.names)
        else:
            ranked, reason = _ranked(results)
            shown = [name for name in results.names if name in ranked[:CHOSEN_PANELS]]
            candidates = ranked[:CANDIDATES]
            note = f"The figures show {len(shown)} of {total:,} parameters: {reason}."
        corner = shown
        if len(shown) > ALL_PAIRS:
            corner = _most_correlated(results, candidates)
            among = total if names is None else len(shown)
            corner_note = (
                f"The corner plot shows {len(corner)} of {among:,} parameters, from the most "
                "strongly correlated pairs."
            )
        return cls(results, shown, corner, note, corner_note)

    @property
    def figures(self) -> list[str]:
        """Those for which the run has the data."""
        lacking = {
            "qoi_marginals": not self.results.qoi_log_likelihood,
            "rank": len(self.results.chain) < MIN_STEPS,
        }
        return [kind for kind in FIGURES if not lacking.get(kind)]

    def drawn(self, kinds: Sequence[str]) -> Iterator[tuple[str, Figure]]:
        with Progress("Drawing", len(kinds), "figures") as progress:
            for done, kind in enumerate(kinds, 1):
                yield kind, self._draw(kind)
                progress.show(done)

    def _draw(self, kind: str) -> Figure:
        names = self.corner if kind == "corner" else self.names
        if kind in ("trace", "rank"):
            names = [*self.results._space.as_sampled(names), *self.results._log_prob_row]
        with offscreen():
            figure: Figure = getattr(self.results, f"plot_{kind}")(names=names)
        return figure


def _ranked(results: "Results") -> tuple[list[str], str]:
    """The parameters that matter first, and the reason in words."""
    space, names = results._space, results.names
    troubled = {name for problem in results.check().problems for name in problem.names}
    sampled, summary = space.as_sampled(names), results.summary()
    widths = {name: (high - low) / np.sqrt(12) for name, (low, high) in space.bounds.items()}
    for name, prior in zip(space.explicit_names, results.prior or (), strict=False):
        widths[name] = min(widths.get(name, np.inf), prior.scale)

    def order(name: str, column: str, row: np.ndarray) -> tuple[float, float, float]:
        """NaN is the worst R-hat. For a constant, it is the least interesting of the rest."""
        (rhat, bulk, _), std = row, summary[name]["std"]
        trouble = rhat if column in troubled else 0
        narrowing = widths[name] / std if std > 0 and 0 < widths.get(name, 0) < np.inf else 0
        return -trouble, -narrowing, bulk

    diagnostics = np.nan_to_num(results._evidence.diagnostics(sampled), nan=np.inf)
    keys = dict(zip(names, map(order, names, sampled, diagnostics), strict=True))
    ranked = sorted(names, key=keys.__getitem__)
    reasons = (
        "those that the verdict names, by R-hat",
        "those that the data narrow most within their prior or bounds",
        "those with the smallest ESS",
    )
    used = {next((i for i in range(2) if keys[name][i]), 2) for name in ranked[:CHOSEN_PANELS]}
    return ranked, ", then ".join(reasons[index] for index in sorted(used))


def _most_correlated(results: "Results", names: list[str]) -> list[str]:
    columns = results._columns(names, sampler_rows=True)
    strength = correlation(covariance(columns.parts)).abs().nan_to_num(0).cpu().numpy()
    np.fill_diagonal(strength, 0)
    chosen = np.argsort(-strength.max(1), kind="stable")[:CHOSEN_PAIRS]
    wanted = {columns.names[index] for index in chosen}
    return [name for name in (*results.names, *results._space.log_noise_names) if name in wanted]
