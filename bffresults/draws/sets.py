"""Assemble the parameter sets of one draw: the mean, the MAP, then the rest."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..errors import quoted
from ..parameters import fields
from ..parameters.space import ParameterSpace
from ..stats.parts import Part, converted, rows_at, thinned
from ..stats.scans import finite_mean
from ..stats.workers import on_one_thread
from .approximations import sampler, valid_sets
from .cloud import Cloud, Region, at_shares, finite_cloud
from .options import DISTRIBUTIONS, MAX_DECIMALS
from .representative import representative
from .rounding import round_charges
from .support import PROBES, remote

# A faithful approximation has one remote set in a hundred.
MAX_REMOTE_SHARE = 0.15
# A large run is thinned evenly to so many values, but no further than its covariance allows.
HELD_VALUES, STATES_PER_COLUMN = 6_000_000, 10


@dataclass(frozen=True)
class Request:
    n: int
    distribution: str
    confidence: float
    seed: int | np.random.Generator | None
    include_mean: bool
    include_map: bool
    implicit: bool
    decimals: int | None

    def __post_init__(self) -> None:
        fields.count(self.n, "n")
        if not (self.n or self.include_mean or self.include_map):
            raise ValueError(
                "There is nothing to draw: raise n above 0, or include the mean or the MAP."
            )
        if self.distribution not in DISTRIBUTIONS:
            raise ValueError(
                f"distribution must be one of {quoted(DISTRIBUTIONS)}, got {self.distribution!r}."
            )
        fields.probability(self.confidence, "confidence")
        fields.seed(self.seed)
        if not (
            self.decimals is None
            or (fields.is_count(self.decimals) and self.decimals <= MAX_DECIMALS)
        ):
            raise ValueError(
                f"decimals must be a whole number from 0 to {MAX_DECIMALS}, got {self.decimals!r}."
            )


def draw_sets(
    chain: Part, space: ParameterSpace, best: int | None, request: Request
) -> tuple[dict[str, np.ndarray], list[str]]:
    """The sets by name, and what to warn of. ``best`` is the MAP's flat index, if it is wanted."""
    dim = len(space.explicit_names)
    explicit = converted(chain, lambda states: states[..., :dim])
    held, mean = explicit, None
    if not isinstance(held, Tensor):
        (held,) = thinned([held], max(HELD_VALUES // dim, STATES_PER_COLUMN * dim))
        mean = finite_mean(explicit) if request.include_mean else None
    state = None if best is None else rows_at([explicit], np.array([best]))[0]
    return on_one_thread(lambda: _sets(held, space, mean, state, request))


def _sets(
    chain: Tensor, space: ParameterSpace, mean: Tensor | None, best: Tensor | None, request: Request
) -> tuple[dict[str, np.ndarray], list[str]]:
    """``mean`` is that of the whole run, if ``chain`` is only a part of it."""
    region = Region(space, chain.dtype, chain.device)
    cloud = finite_cloud(chain, region)
    leading = [cloud.states[:0]]
    if request.include_mean:
        leading.append(_leading_set("mean", cloud.mean if mean is None else mean, cloud, region))
    if best is not None:
        leading.append(_leading_set("MAP", best, cloud, region))
    first = torch.cat(leading)

    cautions = []
    if request.include_mean and remote(cloud, first[:1]):
        cautions.append(
            "The mean falls where the chain seldom was: the posterior is curved or has several "
            "modes. The MAP and the representative sets are states that the chain visited."
        )
    rest = first[:0]
    if request.n:
        rest = _drawn_sets(cloud, region, request, first, cautions)
    sets = _completed(torch.cat([first.cpu(), rest.cpu()]), space)
    if request.decimals is not None:
        exact, sets = sets, round_charges(sets, space, int(request.decimals))
        cautions += _coarse_rounding(np.abs(sets - exact).max(0), cloud, space)
    hidden = () if request.implicit else space.implicit_names
    columns = zip(space.parameter_names, sets.T, strict=True)
    return {name: values.copy() for name, values in columns if name not in hidden}, cautions


def _drawn_sets(
    cloud: Cloud, region: Region, request: Request, first: Tensor, cautions: list[str]
) -> Tensor:
    rng, n = np.random.default_rng(request.seed), int(request.n)
    if request.distribution in ("representative", "empirical"):
        allowed = region.contains(cloud.states)
        if not allowed.any():
            raise ValueError(
                f"No state of the chain is valid, mostly because {region.blame(cloud.states)}. "
                "Check that the bounds are the ones that the sampler used."
            )
        if request.distribution == "representative":
            return representative(cloud, allowed, n, rng, avoid=first)
        return cloud.states[at_shares(cloud.weights * allowed, rng.random(n))]

    sample = sampler(request.distribution, cloud, region, request.confidence)
    sets = valid_sets(sample, region, n, rng)
    # The approximation is judged on a trial of its own, so that luck with the seed plays no part.
    trial = sample(2 * PROBES, np.random.default_rng(0))
    trial = torch.cat([trial[region.contains(trial)], sets])[:PROBES]
    share = float(remote(cloud, trial).double().mean())
    if share > MAX_REMOTE_SHARE:
        cautions.append(
            f"About {share:.0%} of {request.distribution!r} sets fall where the chain seldom was: "
            "the posterior does not have that shape. Use distribution='representative'."
        )
    return sets


def _leading_set(label: str, values: Tensor, cloud: Cloud, region: Region) -> Tensor:
    if not values.isfinite().all():
        names = [
            name for name, value in zip(region.names, values, strict=False) if not value.isfinite()
        ]
        raise ValueError(f"The {label} is not finite in {quoted(names)}. Draw without it.")
    # A state stored in float32 can lie a rounding error outside: move it in by about as much.
    shares = values.new_tensor([0, *np.geomspace(1e-12, 1e-4, 9)])
    tries = region.snap(values).lerp(cloud.mean, shares[:, None])
    valid = tries[region.contains(tries)]
    if not len(valid):
        raise ValueError(f"The {label} is not a valid set: {region.blame(tries)}. Draw without it.")
    return valid[:1]


def _completed(explicit: Tensor, space: ParameterSpace) -> np.ndarray:
    complete: Tensor = explicit if space.specs is None else space.specs.complete(explicit)
    return complete.cpu().numpy()


def _coarse_rounding(moved: np.ndarray, cloud: Cloud, space: ParameterSpace) -> list[str]:
    std = _completed(cloud.states[cloud.pick(np.linspace(0, 1, 2000))], space).std(0)
    names = np.array(space.parameter_names)[(moved > std) & (std > 1e-12)].tolist()
    text = f"Rounding moves {quoted(names)} by more than one standard deviation. Use more decimals."
    return [text] if names else []
