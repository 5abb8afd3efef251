import io
import math
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import bffresults as bff
from benchmarks import hessians
from benchmarks.hessians import MATRICES, deconvolution, hutchinson, quadratic
from bffresults.curvature.classes import index_classes
from bffresults.curvature.conjugate import Solver
from bffresults.display import progress


def diagonal_of(problem, seed=0, max_iter=100):
    return bff.uncertainty(
        problem.log_prob, problem.params, return_hessian=True, max_iter=max_iter, seed=seed
    )


def scores(found, truth):
    return ((found["params"] - truth) / found.error["params"]).abs().numpy()


def median_error(values, truth):
    return np.median(abs(np.asarray(values) / np.asarray(truth) - 1))


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("badly scaled", 1 / 20),
        ("banded", 1 / 20),
        ("decaying", 1 / 20),
        ("dense", 1.25),
        ("low rank plus identity", 1.25),
    ],
)
def test_against_plain_hutchinson(name, most, rng):
    matrix = MATRICES[name](1000, rng)
    truth, found = matrix.diagonal(), [diagonal_of(quadratic(matrix), seed) for seed in range(4)]
    plain = [hutchinson(matrix, 100, rng) for _ in found]
    assert median_error([np.asarray(f) for f in found], truth) < most * median_error(plain, truth)
    assert (found[0].exact, found[0].n_products, found[0].covariance) == (False, 100, None)


@pytest.mark.parametrize("size", [150, 1000])
@pytest.mark.parametrize("name", ["badly scaled", "dense", "low rank plus identity"])
def test_errors_cover_as_a_normal_distribution_does(name, size, rng):
    problems = [quadratic(MATRICES[name](size, rng)) for _ in range(max(4000 // size, 8))]
    found = np.array([scores(diagonal_of(p, seed), p.diagonal) for seed, p in enumerate(problems)])
    assert (found < 1).mean() == pytest.approx(0.683, abs=0.04)
    assert (found < 2).mean() == pytest.approx(0.954, abs=0.025)


def test_errors_of_a_banded_matrix_are_those_of_rounding(rng):
    problem = quadratic(hessians.banded(2000, rng, 30))
    found = diagonal_of(problem)
    assert_allclose(found, problem.diagonal, rtol=1e-13)
    assert (found.error["params"] / problem.diagonal).median() < 1e-13


def test_conditional_widths_of_an_image_and_their_errors():
    problem = deconvolution((90, 110), blur=2)
    found = bff.uncertainty(problem.log_prob, problem.params, kind="conditional", seed=0)
    assert found.n_products == 100
    assert median_error(found, problem.diagonal.rsqrt()) < 0.01
    assert 0.88 < (scores(found, problem.diagonal.rsqrt()) < 2).mean() < 0.995


def test_scalars_beside_an_image_are_exact_and_disturb_nothing():
    def log_prob(p):
        return -((p["image"] + p["sky"] + p["tilt"] @ torch.ones(3)).square().sum()) / 2

    params = {"sky": torch.zeros(()), "image": torch.zeros(80, 80), "tilt": torch.zeros(3)}
    found = bff.uncertainty(log_prob, params, return_hessian=True, seed=0)
    assert_allclose(found, [6400, *[1] * 6400, 6400, 6400, 6400], rtol=1e-4)


@pytest.mark.parametrize("shape", [(30_000,), (150, 200)])
def test_marginals_of_a_badly_scaled_deconvolution(shape):
    problem = deconvolution(shape, blur=2, ridge=1e-3, dtype=torch.float32)
    found = bff.uncertainty(problem.log_prob, problem.params, seed=0)
    assert not found.exact
    assert found.n_products <= 5000
    assert median_error(found, problem.marginals) < 0.01
    assert 0.5 < (scores(found, problem.marginals) < 1).mean() < 0.85
    assert (scores(found, problem.marginals) < 2).mean() > 0.9


def test_marginals_against_a_dense_inverse(rng):
    matrix = hessians.badly_scaled(1200, rng)
    units = np.sqrt(matrix.diagonal())
    truth = torch.tensor(np.sqrt(np.linalg.inv(matrix / units / units[:, None]).diagonal()) / units)
    problem = quadratic(matrix)
    found = bff.uncertainty(problem.log_prob, problem.params, max_iter=1100, seed=0)
    assert median_error(found, truth) < 0.06
    assert (scores(found, truth) < 2).mean() == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize("max_iter", [2, 3, 7, 16, 41, 150, 299, 300])
def test_max_iter_is_never_exceeded(max_iter):
    problem = quadratic(np.diag(np.arange(1.0, 301)))
    found = diagonal_of(problem, max_iter=max_iter)
    assert found.n_products <= max_iter
    assert found.exact == (max_iter == 300)
    assert_allclose(found, problem.diagonal)
    if max_iter >= 16:
        found = bff.uncertainty(problem.log_prob, problem.params, max_iter=max_iter)
        assert found.n_products <= max_iter
        assert_allclose(found, problem.diagonal.rsqrt())


@pytest.mark.parametrize("max_iter", [1, 5, 60, 300])
def test_solves_that_cannot_converge_are_an_error(max_iter):
    problem = deconvolution((2000,), ridge=1e-6)
    with pytest.raises(RuntimeError, match="Raise max_iter"):
        bff.uncertainty(problem.log_prob, problem.params, max_iter=max_iter)


@pytest.mark.parametrize(("coupling", "finding"), [(1.5, "saddle"), (1, "flat")])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_one_bad_direction_among_thousands_is_named(coupling, finding, dtype):
    def log_prob(x):
        return (
            -(x.square().sum() + 0.3 * x[100:].diff().square().sum()) / 2 - coupling * x[7] * x[9]
        )

    with pytest.raises(ValueError, match=rf"{finding}.* 'params\[[79]\]' and 'params\[[79]\]'"):
        bff.uncertainty(log_prob, torch.zeros(6000, dtype=dtype), seed=0)


def test_a_soft_direction_spread_over_all_parameters_is_not_missed():
    size = 6000

    def log_prob(x):
        return -((x - x.mean()).square().sum() + 1e-6 * size * x.mean() ** 2) / 2

    found = bff.uncertainty(log_prob, torch.zeros(size, dtype=torch.float64), seed=0)
    assert median_error(found, math.sqrt(1 + 1e6 / size)) < 0.02


@pytest.mark.parametrize("kind", ["marginal", "conditional"])
def test_unused_parameters_and_a_missed_optimum(kind):
    params = {"used": torch.zeros(6000), "idle": torch.zeros(500)}
    params["used"][5] = 2
    with pytest.warns(bff.BffResultsWarning):
        found = bff.uncertainty(lambda p: -2 * p["used"].square().sum(), params, kind=kind)
    assert_allclose(found, [0.5] * 6000 + [np.inf] * 500, rtol=1e-5)
    assert [problem.kind for problem in found.problems] == ["flat", "away"]
    assert "495 more" in found.problems[0]
    assert found.problems[1].names == ("used[5]",)


def test_rough_estimates_under_default_settings_are_reported(rng):
    loadings = torch.tensor(rng.standard_normal((5500, 30)))

    def log_prob(x):
        return -((x @ loadings).square().sum() + 50 * x @ x) / 2

    with pytest.warns(bff.BffResultsWarning) as caught:
        bff.uncertainty(log_prob, 0 * loadings[:, 0], kind="conditional")
    assert "errors above 10 %" in str(caught[-1].message)


def test_a_seed_repeats(rng):
    problem = quadratic(hessians.dense(300, rng))
    first, again, other = (np.asarray(diagonal_of(problem, seed)) for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize(
    ("shape", "least"), [((900,), 79), ((60, 79), 8), ((20, 21, 22), 4), ((400, 3), 24)]
)
def test_classmates_lie_far_apart(shape, least):
    classes, _ = index_classes(shape, 79, 0)
    members = np.argwhere(classes.reshape(shape) == 5)
    distances = np.linalg.norm(members - members[:, None], axis=2)
    assert distances[distances > 0].min() >= least


def test_memory_is_linear_for_a_million_parameters():
    problem = deconvolution((1000, 1000), dtype=torch.float32)
    with torch.profiler.profile(profile_memory=True, acc_events=True) as profile:
        found = diagonal_of(problem, max_iter=30)
    assert (
        max(event.cpu_memory_usage for event in profile.events() if event.name.startswith("aten"))
        < 1e8
    )
    assert median_error(found, problem.diagonal) < 0.15


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_progress_bar_shows_in_terminals_only(is_terminal, monkeypatch):
    stream = io.StringIO()
    monkeypatch.setattr(stream, "isatty", lambda: is_terminal)
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0)
    diagonal_of(deconvolution((500,)))
    assert ("/100" in stream.getvalue()) == is_terminal


@pytest.mark.parametrize(
    "options", [{}, {"max_iter": 599}, {"kind": "conditional", "max_iter": 100}]
)
def test_every_tensor_is_made_on_the_device_of_params(options):
    problem = deconvolution((20, 30), blur=0.5, ridge=1)
    options |= {"seed": 0, "transforms": torch.distributions.ExpTransform()}
    expected = bff.uncertainty(problem.log_prob, problem.params, **options)
    with torch.device("meta"):
        assert_allclose(bff.uncertainty(problem.log_prob, problem.params, **options), expected)


@pytest.mark.cuda
@pytest.mark.parametrize(
    "options", [{}, {"max_iter": 599}, {"kind": "conditional", "max_iter": 100}]
)
def test_cuda_gives_the_same(options):
    found = []
    for device in ("cpu", "cuda"):
        with torch.device(device):
            problem = deconvolution((20, 30), blur=0.5, ridge=1)
        found.append(bff.uncertainty(problem.log_prob, problem.params, seed=0, **options))
    assert found[1]["params"].is_cuda
    assert_allclose(*found, rtol=1e-2)


@pytest.mark.parametrize("shape", [(76, 76), (90, 70), (6000,)])
@pytest.mark.parametrize("kind", ["marginal", "conditional"])
@pytest.mark.filterwarnings("ignore::bffresults.BffResultsWarning")
def test_strong_couplings_between_distant_elements_show_in_the_errors(shape, kind):
    def log_prob(x):
        return -x.square().sum() / 2 - 9 * (x - x.flip(*range(x.ndim))).square().sum() / 4

    truth = math.sqrt((1 + 1 / 19) / 2) if kind == "marginal" else 10**-0.5
    found = bff.uncertainty(log_prob, torch.zeros(shape, dtype=torch.float64), kind=kind, seed=0)
    is_wrong = (found["params"] / truth - 1).abs().numpy() > 0.05
    assert is_wrong.mean() < (0.005 if kind == "marginal" else 0.03)
    assert (is_wrong & (scores(found, truth) > 4)).mean() < 0.001


def test_many_small_tensors_share_their_calibration(rng):
    problem = quadratic(hessians.banded(1500, rng))
    params = {str(index): part for index, part in enumerate(problem.params.split(3))}
    found = bff.uncertainty(
        lambda p: problem.log_prob(torch.cat(list(p.values()))),
        params,
        kind="conditional",
        max_iter=100,
    )
    assert torch.cat(list(found.error.values())).median() < 1e-12


def test_a_solve_that_is_done_to_rounding_has_no_remainder():
    # Else a caller that waits for a smaller residual would spend its whole budget on it.
    sides = torch.linspace(1, 2, 1000)[None]
    solver = Solver(lambda vectors: vectors * torch.linspace(1, 1.1, 1000), sides, 0)
    for _ in range(20):
        solver.step()
    assert solver.remainder == 0
    assert_allclose(solver.solutions * torch.linspace(1, 1.1, 1000), sides, rtol=1e-6)
