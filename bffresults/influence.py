"""Which quantity of interest (QoI) constrains which parameter."""

from typing import TYPE_CHECKING

import numpy as np
import torch

from .display.formats import fraction_cell
from .display.table import Table
from .parameters import fields, qoi
from .stats.influence import TEMPERATURE, Influence, influences
from .stats.parts import as_part, rows_at
from .stats.workers import on_one_thread

if TYPE_CHECKING:
    from .results import Results

# More samples than this would only take time.
MAX_SAMPLES = 50_000


def qoi_influence(results: "Results", temperature: float = TEMPERATURE) -> Table:
    """name → {QoI or ``"prior"`` → its share of the area in ``plot_qoi_marginals``}.

    At the default temperature, this is the QoI's share in constraining the parameter. A row is
    NaN if the parameter is constant or not finite, or if the stored samples do not tell.
    """
    temperature = fields.positive(temperature, "temperature")
    rows = (found.areas(temperature).tolist() for _, found in results._influence.values())
    return Table.of(results.names, sources(results), rows, fraction_cell)


def sources(results: "Results") -> list[str]:
    """The QoIs, then the prior."""
    qois = list(results.qoi_log_likelihood)
    return [*qois, "(prior)" if "prior" in qois else "prior"]


def measure(results: "Results") -> dict[str, tuple[np.ndarray, Influence]]:
    """For each name, a grid of its values and the influence on that grid."""
    names, space, (steps, walkers, _) = results.names, results._space, results.chain.shape
    index, likelihoods = _stored(results)
    order = np.argsort(index % walkers * steps + index // walkers)
    order = order[:: -(-len(order) // MAX_SAMPLES) or 1]
    chosen = index[order]
    # A noise is judged as it was sampled, by its logarithm.
    sampled = space.as_sampled(names)
    curves = [found.curve for found in results._estimates(sampled)]
    marginals = [
        (torch.from_numpy(grid.copy()), torch.from_numpy(own.copy())) for grid, own in curves
    ]
    states = rows_at([as_part(results.chain)], chosen).cpu()
    values = torch.from_numpy(results._physical(chosen, sampled))
    heights = results.log_prob
    heights = None if heights is None else rows_at([as_part(heights[..., None])], chosen).cpu()

    def compute() -> list[Influence]:
        terms = torch.from_numpy(likelihoods[order])
        log_prob = terms.sum(1) if heights is None else heights[:, 0]
        log_prior = log_prob - terms.sum(1)
        if results.prior is not None:
            log_prior = torch.zeros_like(log_prior)
            for prior, column in zip(results.prior, states.T, strict=True):
                if prior.kind == "normal" and column.isfinite().all():
                    log_prior += prior.log_prob(column)
        terms = torch.column_stack([terms, log_prior])
        return influences(states, log_prob, terms, values, marginals)

    grids = [
        (grid if name == column else grid.exp()).numpy()
        for name, column, (grid, _) in zip(names, sampled, marginals, strict=True)
    ]
    return dict(zip(names, zip(grids, on_one_thread(compute), strict=True), strict=True))


def _stored(results: "Results") -> tuple[np.ndarray, np.ndarray]:
    """The positions of the log likelihoods, and those as ``(samples, QoIs)``."""
    if not results.qoi_log_likelihood:
        raise ValueError(
            "This run stores no QoI log likelihoods. Pass qoi_index and qoi_log_likelihood to "
            "Results, or use plot_marginals, which needs neither."
        )
    index, values = qoi.stored(results.qoi_index, results.qoi_log_likelihood, results.n_samples)
    return index, np.column_stack(list(values.values()))
