import math
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.distributions import Gamma, Normal, constraints, transform_to, transforms

import bffresults as bff
from benchmarks.hessians import badly_scaled, quadratic

CORRELATED = quadratic(np.linalg.inv([[1, 0.99], [0.99, 1]]))
X = torch.linspace(0, 1, 50, dtype=torch.float64)
Y = 6 * X + 1 + 0.1 * torch.from_numpy(np.random.default_rng(0).standard_normal(50))
(SLOPE, LEVEL), LINE_COVARIANCE = np.polyfit(X, Y, 1, w=np.full(50, 10), cov="unscaled")


def of_line(slope, level):
    return -((Y - slope * X - level) / 0.1).square().sum() / 2


def test_marginal_and_conditional_at_a_correlation_of_099():
    marginal = bff.uncertainty(CORRELATED.log_prob, CORRELATED.params)
    conditional = bff.uncertainty(CORRELATED.log_prob, CORRELATED.params, kind="conditional")
    assert_allclose(marginal, [1, 1])
    assert_allclose(marginal.correlation, [[1, 0.99], [0.99, 1]])
    assert_allclose(conditional["params"], math.sqrt(1 - 0.99**2))
    assert (marginal.exact, marginal.n_products, marginal.problems) == (True, 2, [])
    assert not marginal.error["params"].any()
    assert conditional.covariance is conditional.correlation is None


def test_tensors_of_any_shapes_are_taken_jointly(rng):
    matrix = badly_scaled(11, rng, 12)
    params = {"b": torch.zeros(2, 3).double().T, "none": torch.zeros(0), "a": 0.0, "c": np.zeros(4)}

    def log_prob(p):
        return quadratic(matrix).log_prob(torch.cat([p[key].reshape(-1) for key in "bac"]))

    found = bff.uncertainty(log_prob, params)
    units = np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    covariance = np.linalg.inv(matrix / units) / units
    assert [tuple(value.shape) for value in found.values()] == [(3, 2), (0,), (), (4,)]
    assert_allclose(found.covariance, covariance, rtol=1e-9)
    assert found.summary()["b[2, 1]"]["uncertainty"] == pytest.approx(math.sqrt(covariance[5, 5]))
    assert repr(pickle.loads(pickle.dumps(found))) == repr(found)


def test_a_normal_sample_through_torch_distributions():
    mean, sigma = Y.mean(), Y.std(correction=0)

    def log_prob(p):
        return Normal(p["mean"], p["log sigma"].exp()).log_prob(Y).sum()

    params = {"mean": mean, "log sigma": sigma.log()}
    found = bff.uncertainty(log_prob, params, transforms={"log sigma": transforms.ExpTransform()})
    assert_allclose(found, [sigma / math.sqrt(50), sigma / math.sqrt(100)])
    assert found.summary()["log sigma"]["value"] == pytest.approx(float(sigma))


@pytest.mark.parametrize(
    "transform",
    [
        transforms.AffineTransform(3, -2),
        transforms.SoftplusTransform(),
        transform_to(constraints.interval(-1, 9)),
        transforms.ExpTransform(cache_size=1),
    ],
    ids=lambda transform: type(transform).__name__,
)
@pytest.mark.parametrize("options", [{}, {"kind": "conditional"}, {"return_hessian": True}])
def test_a_transform_gives_what_physical_units_give(transform, options):
    best = {"slope": torch.tensor(SLOPE), "level": torch.tensor(LEVEL)}
    direct = bff.uncertainty(lambda p: of_line(**p), best, **options)
    found = bff.uncertainty(
        lambda p: of_line(transform(p["slope"]), p["level"]),
        best | {"slope": transform.inv(best["slope"])},
        transforms={"slope": transform},
        **options,
    )
    assert_allclose(found, direct, rtol=1e-6)
    if not options:
        assert_allclose(found.covariance, LINE_COVARIANCE, rtol=1e-6)


def test_the_raw_diagonal_keeps_its_signs():
    problem = quadratic(np.diag([2.0, 0, -3]))
    assert_allclose(
        bff.uncertainty(problem.log_prob, problem.params + 1, return_hessian=True), [2, 0, -3]
    )


@pytest.mark.parametrize("kind", ["marginal", "conditional"])
@pytest.mark.parametrize("block", [[[1, 2], [2, 1]], [[0, 1], [1, 0]], [[-1, 0], [0, -1]]])
def test_a_saddle_gives_nan_where_it_is(block, kind):
    matrix = np.diag([0, 0, 4.0])
    matrix[:2, :2] = block
    problem = quadratic(matrix)
    with pytest.warns(bff.BffResultsWarning, match="no maximum"):
        found = bff.uncertainty(problem.log_prob, problem.params, kind=kind)
    assert_allclose(found, [np.nan, np.nan, 0.5])
    assert [set(p.names) for p in found.problems] == [{"params[0]", "params[1]"}]


@pytest.mark.parametrize(
    ("slope", "a", "b"),
    [
        (lambda a, b: a + b, 2, SLOPE - 2),
        (lambda a, b: a / 3 + 1e6 * b, 3, (SLOPE - 1) / 1e6),
        *((lambda a, b: a * b, 2 + miss, SLOPE / 2) for miss in (0, 1e-8, -1e-5, 3e-4)),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_flat_direction_is_infinite_and_spares_the_rest(slope, a, b, dtype):
    params = dict(zip("abc", torch.tensor([a, b, LEVEL], dtype=dtype), strict=True))
    with pytest.warns(bff.BffResultsWarning, match="flat along a direction of '[ab]' and '[ab]'"):
        found = bff.uncertainty(lambda p: of_line(slope(p["a"], p["b"]), p["c"]), params)
    assert_allclose(found, [np.inf, np.inf, math.sqrt(LINE_COVARIANCE[1, 1])], rtol=1e-3)
    assert found["a"].dtype == dtype


def test_a_soft_direction_is_not_taken_for_a_flat_one():
    problem = quadratic(np.array([[1, 1 - 1e-10], [1 - 1e-10, 1]]))
    assert_allclose(
        bff.uncertainty(problem.log_prob, problem.params + 1e-3), 2e-10**-0.5, rtol=1e-5
    )


def test_a_point_away_from_the_optimum_along_a_soft_direction():
    with pytest.warns(bff.BffResultsWarning, match="not the optimum.* up to 2 standard") as caught:
        found = bff.uncertainty(CORRELATED.log_prob, CORRELATED.params + 2)
    assert (caught[0].filename, found.problems[0].kind) == (__file__, "away")
    assert not bff.uncertainty(CORRELATED.log_prob, CORRELATED.params + 0.1).problems


class Cube(torch.autograd.Function):
    """Its derivative branches on a value, so it cannot be batched."""

    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(context, pull):
        return 3 * Square.apply(*context.saved_tensors) * pull


class Square(Cube):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x**2

    @staticmethod
    def backward(context, pull):
        return 2 * context.saved_tensors[0] * pull if pull.any() else pull


@pytest.mark.parametrize(
    "log_prob",
    [
        lambda x: (3 * x - Cube.apply(x)).sum(),
        lambda x: -3 * (x - 1) @ torch.sparse.mm(torch.eye(3).to_sparse(), x[:, None] - 1)[:, 0],
        lambda x: Gamma(7, 6).log_prob(x).sum() if float(x[0]) > 0 else -math.inf,
        lambda x: -3 * (x - 1).square().sum(0, keepdim=True) + 0 * x.detach().sum(),
    ],
    ids=["custom", "sparse", "branch", "detach"],
)
def test_any_twice_differentiable_function(log_prob):
    assert_allclose(bff.uncertainty(log_prob, torch.ones(3)), 6**-0.5, rtol=1e-6)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
def test_a_module_is_left_as_it_was(mode):
    module = torch.nn.Linear(1, 1).double()
    module.load_state_dict({"weight": torch.tensor([[SLOPE]]), "bias": torch.tensor([LEVEL])})

    def log_prob(p):
        return (
            -((torch.func.functional_call(module, p, X[:, None])[:, 0] - Y) / 0.1).square().sum()
            / 2
        )

    state = torch.get_rng_state()
    with mode():
        both = bff.uncertainty(log_prob, dict(module.named_parameters()))
        alone = bff.uncertainty(log_prob, {"bias": module.bias.clone()})
    assert_allclose(both.covariance, LINE_COVARIANCE)
    assert_allclose(alone["bias"], 0.1 / math.sqrt(50))
    assert module.weight.grad is module.bias.grad is None
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"log_prob": lambda p: -(p["a"] ** 2)}, r"one number, got the shape \(2,\)"),
        ({"log_prob": lambda p: p["a"].sum().item()}, "must return a torch tensor"),
        ({"log_prob": lambda p: X.sum()}, "does not depend on params"),
        ({"log_prob": lambda p: p["a"].log().sum()}, "is -inf at params"),
        ({"log_prob": lambda p: -p["a"].sqrt().sum()}, r"gradient .* 'a\[.\]'"),
        ({"log_prob": lambda p: -(p["a"] ** 1.5).sum()}, "second derivative"),
        ({"log_prob": lambda p: -p["a"] @ p["a"] - math.cosh(p["a"][0])}, "passes through math"),
        ({"params": {"a": torch.tensor([0, math.nan])}}, r"not finite at 'a\[1\]'"),
        ({"params": {"a": torch.zeros(2) * 1j}}, "real numbers"),
        ({"params": {}}, "no values"),
        ({"kind": "joint"}, "kind must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"seed": -1}, "seed must be"),
        ({"transforms": {"b": transforms.ExpTransform()}}, "no parameter 'b'"),
        ({"transforms": {"a": transforms.ExpTransform}}, "an instance"),
        ({"transforms": {"a": transforms.SoftmaxTransform()}}, "each element alone"),
        ({"transforms": {"a": transforms.StickBreakingTransform()}}, "each element alone"),
    ],
)
def test_bad_input(changes, message):
    options = {"log_prob": lambda p: -p["a"] @ p["a"], "params": {"a": torch.zeros(2)}}
    with pytest.raises((ValueError, TypeError), match=message):
        bff.uncertainty(**options | changes)


def test_a_large_result_shows_only_its_top():
    found = bff.uncertainty(lambda p: -p["<x>"].square().sum(), {"<x>": torch.zeros(10, 10)})
    assert "60 more rows" in repr(found)
    assert "&lt;x&gt;[3, 9]" in found._repr_html_()
    assert len(found.summary()) == 100


def on_a_ridge(miss, **options):
    """Along a·b = 2, the prior alone sets the width: 0.5 for each."""
    peak = torch.full((2,), math.sqrt(2 - 1e-4), dtype=torch.float64)
    peak[0] *= 1 + miss
    return bff.uncertainty(lambda p: -(((p.prod() - 2) / 0.01) ** 2 + p @ p) / 2, peak, **options)


@pytest.mark.parametrize("miss", [0, 5e-5, 1e-4, -1e-4, 1e-3, -1e-3])
def test_a_near_miss_of_a_curved_ridge_does_not_change_the_width(miss):
    assert_allclose(on_a_ridge(miss), 0.5, rtol=0.02)


def test_without_products_to_reach_the_ridge_there_is_no_number():
    with pytest.warns(bff.BffResultsWarning, match="depends on how near"):
        assert np.isnan(on_a_ridge(1e-4, max_iter=4)).all()


def test_units_that_underflow_in_float32():
    with pytest.raises(ValueError, match="underflows"):
        bff.uncertainty(lambda x: -((x / 2e21) ** 2) / 2, torch.zeros(()))


def test_a_harmless_item_far_from_zero_in_float32():
    def log_prob(x):
        return -(((x - 3e4) / 0.03) ** 2) / 2 if x.item() > 0 else None

    assert_allclose(bff.uncertainty(log_prob, torch.tensor(3e4)), 0.03, rtol=1e-5)
