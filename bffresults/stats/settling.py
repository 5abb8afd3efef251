"""Where a run's burn-in ends, and how much room a walker's states take."""

import numpy as np
import torch
from torch import Tensor

from .autocorrelation import autocorrelation_time
from .blocks import Block
from .parts import Part, Parts, column_count, states_at
from .passes import Work, map_blocks
from .series import applied, course, period_of
from .workers import on_one_thread

MIN_STEPS = 10
# About so many independent tests are made on a column: windows, for location and for spread.
TESTS = 10
PASSES = 3
REFERENCE_STATES = 500
WHITENED_COLUMNS = 200


def settled_from(parts: Parts, limit: float) -> Tensor:
    """``(columns,)``: the step from which each resembles its second half; 0 if it always does.

    A start counts as different if it lies more than ``limit`` standard errors away.
    """
    if len(parts[0]) < MIN_STEPS:
        return torch.zeros(column_count(parts), dtype=torch.int64, device=parts[0].device)

    def of_block(block: Block) -> Tensor:
        courses, period = _courses(block)
        return on_one_thread(lambda: _settled(courses, limit)).view(2, -1).amax(0) * period

    return torch.cat(
        map_blocks(of_block, parts, Work("Seeking the burn-in", sorts=False, shared_from=700_000))
    )


def log_volume_ratios(chain: Part, walkers: list[int], typical: list[int]) -> Tensor:
    """How much more volume the region of each of ``walkers`` may fill than the typical ones'.

    A few of emcee's walkers explore a mode of their own in only some directions. So the direction
    in which a walker is widest, relative to the typical ones, stands for all.
    """
    steps = np.arange(0, len(chain), -(-len(chain) // REFERENCE_STATES))
    (chosen,) = states_at([chain], steps, np.array([*walkers, *typical])[:, None])

    def measure() -> Tensor:
        states = chosen.double()
        states = (states - states.mean(1, keepdim=True)).nan_to_num(0, 0, 0)
        own, usual = states[: len(walkers)], states[len(walkers) :].flatten(0, 1)
        unit = usual.norm(dim=0)
        own, usual = (part[..., unit > 0] / unit[unit > 0] for part in (own, usual))
        if 0 < usual.shape[1] <= WHITENED_COLUMNS:
            variances, axes = torch.linalg.eigh(usual.T @ usual)
            own = own @ axes / variances.clamp(min=1e-10).sqrt()
        widest = torch.linalg.svdvals(torch.nn.functional.pad(own, (0, 1)))[:, 0]
        return torch.xlogy(usual.shape[1], widest * len(typical) ** 0.5)

    return on_one_thread(measure)


def _courses(block: Block) -> tuple[Tensor, int]:
    """``(2 × columns, periods)``: the walkers' location, then their spread; a period's steps."""
    walkers, steps = block.layout.chains, block.layout.length
    sample = block.during(
        slice(steps // 2, None, max(1, steps * walkers // (2 * REFERENCE_STATES)))
    )
    centre = sample.median(1, keepdim=True).values
    unit = (sample - centre).abs().mean(1, keepdim=True)
    unit = unit.where(unit > 0, torch.inf)

    def tame(values: Tensor) -> Tensor:
        """Unlike a rank, this tames heavy tails and still tells a far start from a near one."""
        scaled = (values - centre).div_(unit).float().clamp_(-1e9, 1e9)
        return scaled.abs().log1p_().copysign_(scaled)

    (tamed,) = block.series(tame)
    spread = course(applied(torch.square, tamed), walkers).add_(0.003).log_()
    return torch.cat([course(tamed, walkers), spread]), period_of(tamed)


def _settled(courses: Tensor, limit: float) -> Tensor:
    rows, steps = courses.shape
    late = courses[:, steps // 2 :]
    noise, level = torch.std_mean(late.double(), dim=1, keepdim=True)
    time = autocorrelation_time(late[:, None].contiguous())[:, None].nan_to_num(1).clamp(min=1)
    windows = torch.logspace(0, 40, 81, base=2, device=courses.device).long().unique()
    windows = windows[windows <= steps // 2]
    # A second half that is only a few times long says too little of its own noise.
    share = time / late.shape[1]
    errors = noise * (((time / windows).clamp(max=1) + share) * (1 + 10 * share)).sqrt()
    # By chance, the second half of a skewed column can be calmer than the first.
    calm, early = (half.diff().abs().mean(1) for half in (late, courses[:, : steps // 2]))
    errors *= (early / calm).nan_to_num(1).clamp(1, 1.5)[:, None]
    sums = torch.nn.functional.pad((courses - level).cumsum(1), (1, 0))
    step = torch.arange(steps + 1, device=courses.device)
    start = step.new_zeros((rows, 1))
    # A large, quick transient can hide a small, slow one behind it.
    for _ in range(PASSES):
        reach = sums.gather(1, (start + windows).clamp(max=steps))
        excess = (reach - sums.gather(1, start)) / windows
        score, best = (excess.abs() / errors).where(errors > 0, 0).max(1, keepdim=True)
        if not len(late_rows := (score[:, 0] > limit).nonzero()[:, 0]):
            break
        # The cumulative excess over a small allowance peaks where the course falls below that.
        excess = excess.gather(1, best)[late_rows]
        allowance = torch.minimum(noise[late_rows] / 2, excess.abs() / 3)
        gain = excess.sign() * sums[late_rows] - allowance * step
        gain = gain.where(step >= start[late_rows], -torch.inf)
        # A later peak, after a clear fall, is chance.
        fall = (noise.square() * time)[late_rows] / allowance / 2
        has_fallen = (gain.cummax(1).values - gain > fall) & (
            step > (start + windows[best])[late_rows]
        )
        start[late_rows] = gain.where(has_fallen.cumsum(1) == 0, -torch.inf).argmax(1, keepdim=True)
    return start[:, 0]
