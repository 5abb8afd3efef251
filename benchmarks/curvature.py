"""Time uncertainty() beside torch.func.hessian and curvlinops.

pip install --no-deps curvlinops-for-pytorch einops einconv linear_operator
python -m benchmarks.curvature [--device cuda] [--only TEXT]

Without --no-deps, curvlinops brings torchvision and another build of torch.
"""

import curvlinops
import torch

import bffresults as bff

from . import timing
from .hessians import chain_of_springs, deconvolution


def logistic(size, points):
    """Ridge regression whose data are arranged so that zero is the optimum."""
    half = torch.randn(points // 2, size, dtype=torch.float64) / size**0.5
    features = torch.cat([half, -half])

    def log_prob(weights):
        return torch.nn.functional.logsigmoid(features @ weights).sum() - weights @ weights / 2

    return log_prob, features.new_zeros(size)


def image(shape, dtype=torch.float64):
    problem = deconvolution(shape, dtype=dtype)
    return problem.log_prob, problem.params


def exact(log_prob, point):
    def hessian():
        return torch.func.hessian(lambda x: -log_prob(x))(point).reshape(point.numel(), -1)

    return {
        "diagonal": lambda: bff.uncertainty(log_prob, point, return_hessian=True),
        "conditional": lambda: bff.uncertainty(log_prob, point, kind="conditional"),
        "torch.func.hessian": hessian,
        "marginal": lambda: bff.uncertainty(log_prob, point),
        "hessian, inv": lambda: torch.linalg.inv(hessian()).diagonal().sqrt(),
    }


class Point(torch.nn.Module):
    """curvlinops takes a model, a loss and data. This model predicts its own parameters."""

    def __init__(self, point):
        super().__init__()
        self.point = torch.nn.Parameter(point.clone())

    def forward(self, _):
        return self.point[None]


def stochastic(log_prob, point):
    class Loss(torch.nn.Module):
        reduction = "sum"

        def forward(self, prediction, _):
            return -log_prob(prediction[0])

    def peer():
        module, nothing = Point(point), point.new_zeros(1, 1)
        operator = curvlinops.HessianLinearOperator(
            module, Loss(), [module.point], [(nothing, nothing)], check_deterministic=False
        )
        return curvlinops.hutchinson_diag(operator, 100)

    return {
        "diagonal": lambda: bff.uncertainty(log_prob, point, return_hessian=True, max_iter=100),
        "curvlinops": peer,
    }


EXACT = {
    "logistic, 5 of 200 points": (logistic, 5, 200),
    "logistic, 100 of 10,000 points": (logistic, 100, 10_000),
    "logistic, 1,000 of 4,000 points": (logistic, 1000, 4000),
    "springs, 300": (chain_of_springs, 300),
    "springs, 3,000": (chain_of_springs, 3000),
    "deconvolution, 40 × 50": (image, (40, 50)),
}
STOCHASTIC = {
    "logistic, 1,000 of 4,000 points": (logistic, 1000, 4000),
    "springs, 10,000": (chain_of_springs, 10_000),
    "springs, 1,000,000": (chain_of_springs, 1_000_000),
    "deconvolution, 150 × 200": (image, (150, 200)),
    "deconvolution, 1,000 × 1,000, float32": (image, (1000, 1000), torch.float32),
}


def main():
    options = timing.command_line(__doc__).parse_args()
    (wanted,) = timing.chosen(options.only, EXACT | STOCHASTIC)
    timing.print_setting(["torch", "curvlinops-for-pytorch"], options.device)
    for tasks, problems in ((exact, EXACT), (stochastic, STOCHASTIC)):
        rows = {}
        for name, (make, *size) in timing.progress({n: wanted[n] for n in problems if n in wanted}):
            torch.manual_seed(0)
            with torch.device(options.device):
                problem = make(*size)
            rows[name] = timing.race(tasks(*problem))
        timing.print_table(rows)


if __name__ == "__main__":
    main()
