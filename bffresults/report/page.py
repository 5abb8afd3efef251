"""One HTML file that holds a run's verdict, tables, figures and settings."""

import base64
import io
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
import numpy as np
from matplotlib.figure import Figure

from .. import __version__
from ..display.formats import diagnostics_cell, summary_cell
from ..display.table import Table
from ..io.atomic import PathLike, write_text
from ..plots.naming import Naming
from ..plots.selection import Selection
from ..stats.convergence import DIAGNOSTICS
from . import settings

if TYPE_CHECKING:
    from ..results import Results

# Figures are shown at so many CSS pixels to the inch, and rendered finer for sharp screens.
SHOWN_DPI, RENDERED_DPI = 120, 160


@dataclass(frozen=True)
class Image:
    png: str
    """In base 64."""
    width: int
    height: int


def write_report(
    results: "Results",
    path: PathLike,
    *,
    names: Iterable[str] | None = None,
    title: str = "Bayesian run",
) -> None:
    """Write one HTML file that loads nothing from elsewhere. An older one is replaced.

    Args:
        names: the parameters to plot. By default all, or of very many those that matter.
        title: the heading.
    """
    target = Path(path).expanduser()
    if target.suffix.lower() not in (".html", ".htm") and (target.suffix or target.is_file()):
        raise ValueError(f"The report is an HTML file, but {path} does not end in .html.")
    selection = Selection.of(results, names)
    figures, influence, no_influence = selection.figures, None, ""
    if "qoi_marginals" in figures:
        try:
            influence = results.qoi_influence()
        except ValueError as error:  # unusable log likelihoods must not cost the whole report
            no_influence = str(error)
            figures.remove("qoi_marginals")
    space, verdict = results._space, results.check()
    labels = map(Naming(space, None).with_unit, results.names)
    judged = [*space.as_sampled(space.names), *results._log_prob_row]
    diagnostics = results._evidence.diagnostics(judged).tolist()
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bffresults", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("page.html").render(
        title=title,
        version=__version__,
        results=results,
        verdict=verdict,
        summary=Table(
            zip(labels, results.summary().values(), strict=True),
            summary_cell,
        ),
        diagnostics=Table.of(judged, DIAGNOSTICS, diagnostics, diagnostics_cell),
        walkers=results.walker_stats() if any(p.walkers for p in verdict.problems) else None,
        influence=influence,
        unresolved=influence is not None and np.isnan(np.asarray(influence)).any(),
        no_influence=no_influence,
        selection=selection,
        images={kind: _image(figure) for kind, figure in selection.drawn(figures)},
        parameters=settings.parameter_rows(space, results.prior),
        constraints=settings.constraint_rows(space),
        qoi=settings.flattened(results.qoi),
        info=settings.flattened(results.info),
    )
    write_text(path, page)


def _image(figure: Figure) -> Image:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=RENDERED_DPI, transparent=False)
    width, height = (round(SHOWN_DPI * inches) for inches in figure.get_size_inches())
    return Image(base64.b64encode(stream.getvalue()).decode(), width, height)
