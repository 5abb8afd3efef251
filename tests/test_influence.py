import numpy as np
import pytest

import bffresults as bff
from benchmarks.models import gaussian_run, random_hessians, run_with_qois
from tests.helpers import run_of

SIZE = 20_000


@pytest.mark.parametrize(
    ("dim", "phi", "stored", "tolerance"),
    [(3, 0, 10_000, 0.02), (10, 0.95, 10_000, 0.05), (10, 0, 1000, 0.06), (60, 0.5, 10_000, 0.12)],
)
def test_shares_of_a_normal_posterior_are_shares_of_its_precision(dim, phi, stored, tolerance):
    results, exact = gaussian_run(random_hessians(dim, 3), phi=phi, stored=stored)
    table = results.qoi_influence()
    assert table.columns == ["q0", "q1", "q2", "prior"]
    np.testing.assert_allclose(np.asarray(table), exact, atol=tolerance)
    np.testing.assert_allclose(np.asarray(table).sum(1), 1)


def test_a_share_is_how_fast_the_variance_falls_with_the_qois_weight():
    hessians = random_hessians(4, 2, seed=1)
    results, _ = gaussian_run(hessians)
    precision = sum(hessians.values()) + np.eye(4)
    before, after = (np.diag(np.linalg.inv(precision + w * hessians["q0"])) for w in (0, 1e-6))
    shares = np.asarray(results.qoi_influence())[:, 0]
    np.testing.assert_allclose(shares, np.log(before / after) / 1e-6, atol=0.02)


def signs(rng):
    return rng.choice([-1, 1], SIZE)


SHAPES = {
    "normal": (lambda rng: rng.normal(size=SIZE), lambda x: -(x**2) / 2),
    "flat top": (
        lambda rng: rng.gamma(1 / 8, size=SIZE) ** (1 / 8) * signs(rng),
        lambda x: -(x**8),
    ),
    "Laplace": (lambda rng: rng.laplace(size=SIZE), lambda x: -abs(x)),
    "Student": (lambda rng: rng.standard_t(4, SIZE), lambda x: -2.5 * np.log1p(x**2 / 4)),
    "two modes": (lambda rng: rng.normal(20 * signs(rng)), lambda x: -((abs(x) - 20) ** 2) / 2),
    "against a bound": (lambda rng: rng.exponential(size=SIZE) - 50, lambda x: -x),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("with_prior", [True, False])
def test_each_parameter_goes_to_what_constrains_it(shape, with_prior, rng):
    sample, log_likelihood = SHAPES[shape]
    states = np.column_stack([sample(rng), rng.uniform(-50, 50, SIZE), rng.normal(size=SIZE)])
    likelihoods = {
        "of x": lambda s: log_likelihood(s[:, 0]),
        "of z": lambda s: 1e6 - s[:, 2] ** 2 / 2,
        "faint": lambda _: rng.normal(0, 1e-6, SIZE),
        "loud": lambda _: rng.normal(0, 1, SIZE),
        "constant": lambda _: np.full(SIZE, -3.0),
    }
    priors = [bff.Prior("uniform", -50, 50)] * 3 if with_prior else None
    options = {"names": list("xyz"), "bounds": dict.fromkeys("xyz", (-50, 50))}
    table = run_with_qois(states, likelihoods, priors, **options).qoi_influence()
    for name, source in zip("xyz", ["of x", "prior", "of z"], strict=True):
        assert table[name][source] > 0.95
        assert max(table[name][qoi] for qoi in likelihoods if qoi != source) < 0.02


def test_a_parameter_under_its_normal_prior_alone_is_the_priors():
    results, _ = gaussian_run({"q": np.diag([100.0, 0, 100, 100])}, phi=0.9, stored=2000)
    assert results.qoi_influence()["theta_1"]["q"] < 0.01
    assert results.qoi_influence()["theta_0"]["q"] > 0.97


def test_a_qoi_that_only_shifts_the_posterior_has_a_share(rng):
    states = rng.normal(3, 1, (SIZE, 1))
    results = run_with_qois(states, {"pull": lambda s: 3 * s[:, 0]}, [bff.Prior("normal", 0, 1)])
    assert results.qoi_influence()["theta_0"]["pull"] == pytest.approx(0.5, abs=0.03)


def test_a_lower_temperature_sharpens():
    results, _ = gaussian_run({"strong": np.eye(1) * 30, "weak": np.eye(1) * 10})
    strong = [results.qoi_influence(t)["theta_0"]["strong"] for t in (3, 0.7, 0.2)]
    assert strong == sorted(strong)
    assert strong[1] == pytest.approx(30 / 41, abs=0.01)
    with pytest.raises(ValueError, match="temperature must be above zero"):
        results.qoi_influence(0)


def test_bad_values_spoil_only_their_own_row(rng):
    states = np.column_stack([rng.normal(size=(SIZE, 2)), np.ones(SIZE)])
    states[7, 0], states[9, 1] = 1e6, np.nan

    def log_likelihood(s):
        return np.where(np.arange(SIZE) % 1000 == 1, -np.inf, -(s[:, 0] ** 2) / 2)

    priors = [bff.Prior("normal", 0, 100)] * 3
    table = run_with_qois(states, {"prior": log_likelihood}, priors, stored=SIZE).qoi_influence()
    assert table["theta_0"] == pytest.approx({"prior": 1, "(prior)": 0}, abs=0.01)
    assert np.isnan(np.asarray(table)[1:]).all()


def test_what_the_samples_cannot_tell_is_not_given_to_the_prior(rng):
    likelihoods = {"q": lambda s: rng.normal(0, 300, SIZE) - s[:, 0] ** 2 / 2}
    results = run_with_qois(rng.normal(size=(SIZE, 1)), likelihoods, [bff.Prior("normal", 0, 100)])
    assert np.isnan(np.asarray(results.qoi_influence())).all()
    assert "unresolved" in [
        t.get_text() for t in results.plot_qoi_marginals().legends[0].get_texts()
    ]


def test_missing_likelihoods(rng):
    chain = rng.normal(size=(100, 4, 1))
    for options, message in (
        ({}, "stores no QoI log likelihoods"),
        ({"qoi_log_likelihood": {"q": np.zeros(9)}}, "Pass qoi_index"),
        ({"qoi_log_likelihood": {"q": np.zeros(9)}, "qoi_index": range(9)}, "this run has 9"),
        ({"qoi_log_likelihood": {"q": []}, "qoi_index": []}, "this run has 0"),
    ):
        with pytest.raises(ValueError, match=message):
            run_of(chain, **options).qoi_influence()


@pytest.mark.reference
def test_two_runs_of_one_model_agree(data):
    first, second = (
        bff.Results.load(data / "bff" / f"{name}.pt").qoi_influence()
        for name in ("acetate", "acetate_rerun")
    )
    np.testing.assert_allclose(np.asarray(first), np.asarray(second), atol=0.05)
    assert first["noise rdf"]["rdf"] > 0.8


def test_many_entangled_parameters_get_good_shares_or_none():
    hessians = random_hessians(150, 3, involved=150)
    plenty, exact = gaussian_run(hessians, stored=20_000)
    np.testing.assert_allclose(np.asarray(plenty.qoi_influence()), exact, atol=0.15)
    few, _ = gaussian_run(hessians, stored=1000)
    assert np.isnan(np.asarray(few.qoi_influence())).all()


def test_likelihoods_in_the_wrong_order_or_of_the_wrong_sign(rng):
    chain = rng.normal(size=(500, 8, 1))
    log_prob = -(chain[..., 0] ** 2) / 2
    for values, message in ((log_prob.T, "step \\* walkers"), (-log_prob, "sign")):
        with pytest.raises(ValueError, match=message):
            bff.Results(chain, log_prob, qoi_log_likelihood={"q": values.ravel()}).qoi_influence()
