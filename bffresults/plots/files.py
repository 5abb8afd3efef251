"""A run's figures as files."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import matplotlib as mpl

from ..errors import BffResultsWarning, listing
from ..io.atomic import PathLike, replacing
from ..parameters import fields
from .options import DEFAULT_FORMATS, DPI, FIGURES, FORMATS
from .selection import Selection
from .style import setting

if TYPE_CHECKING:
    from ..results import Results


def write_figures(
    results: "Results",
    folder: PathLike,
    *,
    figures: Iterable[str] | None = None,
    names: Iterable[str] | None = None,
    formats: Iterable[str] = DEFAULT_FORMATS,
    dpi: float = DPI,
) -> list[Path]:
    """Write ``<folder>/<figure>.<format>``, replacing such files, and return their paths.

    Args:
        figures: of ``marginals``, ``qoi_marginals``, ``corner``, ``trace`` and ``rank``; by
            default all for which the run has the data.
        names: the parameters to show. By default all, or of very many those that matter.
        formats: of ``png``, ``pdf`` and ``svg``.
        dpi: dots per inch of a PNG.
    """
    formats, dpi = _among(formats, FORMATS, "format"), fields.positive(dpi, "dpi")
    if Path(folder).suffix[1:].lower() in FORMATS or Path(folder).expanduser().is_file():
        raise ValueError(f"Expected a folder for the figures, but {str(folder)!r} names a file.")
    selection = Selection.of(results, names)
    kinds = selection.figures if figures is None else _among(figures, FIGURES, "figure")
    for note in (selection.note, selection.corner_note * ("corner" in kinds)):
        if note:
            warnings.warn(f"{note} Choose others with names= (--name).", BffResultsWarning, 2)
    # Some publishers refuse matplotlib's default of Type 3 fonts.
    written, font_type = [], setting("pdf.fonttype", 42)
    for kind, figure in selection.drawn(kinds):
        for form in formats:
            written.append(Path(folder, f"{kind}.{form}"))
            with replacing(written[-1]) as stream, mpl.rc_context({"pdf.fonttype": font_type}):
                figure.savefig(stream, format=form, dpi=dpi)
    return written


def _among(given: Iterable[str], known: Sequence[str], label: str) -> list[str]:
    listed = [given] if isinstance(given, str) else given
    chosen = list(dict.fromkeys(str(item).lower().replace("-", "_").lstrip(".") for item in listed))
    for item in chosen:
        if item not in known:
            raise ValueError(f"There is no {label} {item!r}. The choices are {listing(known)}.")
    return chosen
