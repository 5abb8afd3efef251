"""Hold, judge, summarize and draw from the results of a Bayesian run."""

from typing import TYPE_CHECKING, Any

from .lazy import imported as _imported

if TYPE_CHECKING:
    from .checks.monitor import ConvergenceMonitor as ConvergenceMonitor
    from .checks.verdict import Problem as Problem
    from .checks.verdict import Verdict as Verdict
    from .curvature.result import Uncertainty as Uncertainty
    from .curvature.uncertainty import uncertainty as uncertainty
    from .diagnostics import diagnose as diagnose
    from .display.table import Table as Table
    from .errors import BffResultsWarning as BffResultsWarning
    from .fitting.fit import fit as fit
    from .fitting.residuals import chi_squared as chi_squared
    from .fitting.residuals import residuals as residuals
    from .fitting.result import FitResult as FitResult
    from .parameters.priors import Prior as Prior
    from .parameters.priors import Priors as Priors
    from .parameters.specs import Specs as Specs
    from .plots.chi_squared import plot_chi_squared as plot_chi_squared
    from .plots.corner import plot_corner as plot_corner
    from .plots.fit import plot_fit as plot_fit
    from .plots.marginals import plot_marginals as plot_marginals
    from .plots.qoi_marginals import plot_qoi_marginals as plot_qoi_marginals
    from .plots.rank import plot_rank as plot_rank
    from .plots.residuals import plot_residuals as plot_residuals
    from .plots.trace import plot_trace as plot_trace
    from .processing.comparing import compare as compare
    from .results import Results as Results

__version__ = "0.1.0"

# Imported on first use, so that the command line starts without torch.
_MODULES = {
    "BffResultsWarning": "errors",
    "ConvergenceMonitor": "checks.monitor",
    "FitResult": "fitting.result",
    "Prior": "parameters.priors",
    "Priors": "parameters.priors",
    "Problem": "checks.verdict",
    "Results": "results",
    "Specs": "parameters.specs",
    "Table": "display.table",
    "Uncertainty": "curvature.result",
    "Verdict": "checks.verdict",
    "chi_squared": "fitting.residuals",
    "compare": "processing.comparing",
    "diagnose": "diagnostics",
    "fit": "fitting.fit",
    "plot_chi_squared": "plots.chi_squared",
    "plot_corner": "plots.corner",
    "plot_fit": "plots.fit",
    "plot_marginals": "plots.marginals",
    "plot_qoi_marginals": "plots.qoi_marginals",
    "plot_rank": "plots.rank",
    "plot_residuals": "plots.residuals",
    "plot_trace": "plots.trace",
    "residuals": "fitting.residuals",
    "uncertainty": "curvature.uncertainty",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_imported(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
