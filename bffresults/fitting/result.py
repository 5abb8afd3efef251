"""What a least-squares fit found, and how far to trust it."""

import math
import pickle
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from ..checks.verdict import Verdict
from ..display import formats
from ..display.overview import overview_html, overview_text
from ..display.table import Table
from ..draws import options
from ..errors import BffResultsWarning, opening, unknown_name
from ..io.atomic import PathLike
from ..io.fit_folder import read_fit, write_fit
from ..lazy import LazyMethod
from ..tensors import read_only
from .data import Data
from .draws import normal_sets
from .implied import correlation_of, implied_fields
from .quality import grave_problems, judge_fit

if TYPE_CHECKING:
    from ..plots import chi_squared as chi_squared_plot
    from ..plots import fit as fit_plot
    from ..plots import residuals as residuals_plot

# The largest reduced χ² of each flag.
FLAGS = {"good": 2, "marginal": 5, "poor": math.inf}
DERIVED = ("p_value", "quality_flag", "success")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FitResult:
    """From ``fit``, ``FitResult.at`` or ``FitResult.load``. ``result[name]`` is a best value.

    The arrays are NumPy, read-only, and in the order of ``names``. What a loaded folder does not
    hold is None.
    """

    names: tuple[str, ...]
    """The parameters' names, in the model's order."""
    parameters: np.ndarray
    """The best values."""
    uncertainties: np.ndarray
    """Infinite for a parameter that the data do not determine, and zero for a fixed one."""
    covariance: np.ndarray
    """(JᵀWJ)⁻¹. Without sigma, (JᵀJ)⁻¹ times the variance of the residuals."""
    chi_squared: float
    """The sum of the squared ``residuals``."""
    reduced_chi_squared: float
    """χ² over ``dof``."""
    convergence_status: str
    """``converged``, ``max_iter`` or ``failed``."""
    execution_time: float
    """In seconds."""
    dof: int | None
    """The points, less the directions that they determine."""
    has_sigma: bool
    """Whether the points came with standard deviations."""
    condition_number: float
    """Of the covariance."""
    scaled_condition_number: float
    """The same once the parameters' units are scaled out."""
    iterations: int | None = None
    """How many Jacobians were computed."""
    residuals: np.ndarray | None = None
    """(y − model) / sigma, in y's shape."""
    bounds: np.ndarray | None = None
    """The lower and the upper bound of each parameter, as ``(len(names), 2)``."""
    _rounding: float = 0
    """The norm of the residuals that rounding alone causes."""
    _factor: np.ndarray | None = None
    """Its square is the covariance. It keeps the digits that squaring loses."""
    _open_directions: np.ndarray | None = None
    _remaining: np.ndarray | None = None
    """The step to the optimum of the linear problem."""
    _leverages: np.ndarray | None = None
    _predictors: np.ndarray | None = None
    _model: Callable[..., Any] | None = None
    _data: Data | None = None

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                read_only(value)

    @classmethod
    def at(
        cls,
        model: Callable[..., Any],
        x: Any,
        y: Any,
        params: Any,
        sigma: Any = None,
        *,
        bounds: Any = None,
    ) -> "FitResult":
        """Judge an optimum that was found elsewhere. If it is none, the status is ``failed``."""
        from .fit import judge_at

        return judge_at(model, x, y, params, sigma, bounds)

    @classmethod
    def load(cls, folder: PathLike) -> "FitResult":
        """Open what ``save`` wrote, or a folder in homodyne's form. No code runs."""
        with opening(folder):
            stored = read_fit(folder)
        if "names" not in stored:
            stored |= implied_fields(stored)
        own = {field.name.lstrip("_"): field.name for field in fields(cls)}
        return cls(**{own[key]: value for key, value in stored.items()})

    def save(self, folder: PathLike) -> None:
        """Write ``nlsq_result.json`` and ``nlsq_arrays.npz``. The model and the data stay out."""
        stored = {field.name.lstrip("_"): getattr(self, field.name) for field in fields(self)}
        write_fit(folder, stored, {name: getattr(self, name) for name in DERIVED})

    @property
    def success(self) -> bool:
        """Whether the status is ``converged``."""
        return self.convergence_status == "converged"

    @property
    def p_value(self) -> float:
        """The chance of a χ² this large from a right model with right sigmas. NaN without them."""
        if not (self.has_sigma and self.dof):
            return math.nan
        return float(scipy.special.chdtrc(self.dof, self.chi_squared))

    @property
    def quality_flag(self) -> str:
        """``good`` up to a reduced χ² of 2, ``marginal`` up to 5, else ``poor``; or ``unknown``."""
        reduced = self.reduced_chi_squared if self.has_sigma else math.nan
        return next((flag for flag, limit in FLAGS.items() if reduced <= limit), "unknown")

    @cached_property
    def correlation(self) -> np.ndarray:
        """The covariance with the uncertainties scaled out."""
        return read_only(correlation_of(self.covariance))

    def summary(self) -> Table:
        """name → ``value`` and ``uncertainty``."""
        rows = zip(self.parameters.tolist(), self.uncertainties.tolist(), strict=True)
        return Table.of(self.names, ("value", "uncertainty"), rows, formats.estimate_cell)

    def check(self) -> Verdict:
        """Whether to trust the fit: its convergence, χ², condition, bounds and residuals."""
        return judge_fit(self)

    def draw(
        self, n: int = options.COUNT, *, seed: int | np.random.Generator | None = None
    ) -> dict[str, np.ndarray]:
        """name → values, from the normal distribution of the covariance, within the bounds."""
        sets = normal_sets(self, n, seed)
        for problem in grave_problems(self):
            warnings.warn(f"Drawing from a fit that fails. {problem}", BffResultsWarning, 2)
        return dict(zip(self.names, sets.T.copy(), strict=True))

    if TYPE_CHECKING:
        plot_fit = fit_plot.plot_fit
        plot_residuals = residuals_plot.plot_residuals
        plot_chi_squared = chi_squared_plot.plot_chi_squared
    else:
        plot_fit = LazyMethod("plots.fit")
        plot_residuals = LazyMethod("plots.residuals")
        plot_chi_squared = LazyMethod("plots.chi_squared")

    def keys(self) -> tuple[str, ...]:
        """For ``dict(result)`` and ``model(x, **result)``."""
        return self.names

    def __getitem__(self, name: str) -> float:
        if name not in self.names:
            raise KeyError(unknown_name(name, self.names))
        return float(self.parameters[self.names.index(name)])

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __getstate__(self) -> dict[str, Any]:
        """A fit of a lambda must still come back from another process."""
        try:
            pickle.dumps(self._model)
        except (pickle.PicklingError, AttributeError, TypeError):
            return vars(self) | {"_model": None}
        return vars(self)

    def __repr__(self) -> str:
        return overview_text("", self.check().text, self.summary(), len(self.names))

    def _repr_html_(self) -> str:
        return overview_html("", self.check()._repr_html_(), self.summary(), len(self.names))
