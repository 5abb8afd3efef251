import csv

import numpy as np
import pytest
import torch

import bffresults as bff
from benchmarks.workloads import autoregressive, metropolis
from tests.helpers import ar1, run_of


def arviz_table(chain):
    """ArviZ's numbers. The tail cut-offs are NumPy's, which never round below a tie group."""
    import arviz

    rows = []
    for column in np.asarray(chain, dtype=float).T:
        tails = [
            arviz.ess((column <= cut).astype(float), method="mean")
            for cut in np.quantile(column, [0.05, 0.95])
        ]
        rows.append([arviz.rhat(column), arviz.ess(column, method="bulk"), min(tails)])
    return np.array(rows)


KINDS = {
    "repeats": lambda s, w: metropolis(s, w, 3, np.float64)[0],
    "few repeats": lambda s, w: metropolis(s, w, 3, np.float32, thin=6)[0],
    "fast to slow": lambda s, w: autoregressive(s, w, 4, np.float32, (-0.9, 0.995))[0],
    "ties": lambda s, w: np.round(2 * ar1(s, w, 3, 0.4)),
    "unmixed": lambda s, w: ar1(s, w, 2, 0.3) + np.arange(w)[:, None],
    "offset": lambda s, w: 1e9 + 1e-3 * ar1(s, w, 2, 0.5),
    "heavy tails": lambda s, w: np.sinh(12 * ar1(s, w, 2, 0.5)),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("steps", "walkers"), [(9, 7), (34, 3), (101, 2), (400, 4), (1333, 10)])
def test_agrees_with_arviz(kind, steps, walkers):
    chain = KINDS[kind](steps, walkers)
    np.testing.assert_allclose(bff.diagnose(chain), arviz_table(chain), rtol=1e-5)


@pytest.mark.parametrize("phi", [0.0, 0.999])
def test_agrees_with_arviz_on_long_columns(phi):
    chain = ar1(150_001, 4, 1, phi)
    np.testing.assert_allclose(bff.diagnose(chain), arviz_table(chain), rtol=1e-5)


def test_tail_ess_is_arviz_own_without_ties():
    import arviz

    chain = ar1(501, 4, 5, 0.6)
    expected = [arviz.ess(column, method="tail") for column in chain.T]
    np.testing.assert_allclose(np.asarray(bff.diagnose(chain))[:, 2], expected, rtol=1e-5)


@pytest.mark.reference
def test_agrees_with_r(data):
    def rows(name):
        lines = (data / "stan-blocker" / name).read_text().splitlines()
        return list(csv.reader(line for line in lines if line and not line.startswith("#")))

    files = [rows(f"blocker.{number}.csv") for number in (1, 2)]
    kept = [not name.endswith("__") for name in files[0][0]]
    results = run_of(np.stack([np.array(f[1:], float)[:, kept] for f in files], axis=1))
    header, *table = rows("reference_posterior.csv")
    reference = dict(zip(header[1:], np.array([row[1:] for row in table], float).T, strict=True))

    ours = np.hstack([results.diagnostics(results.names), results.mcse()])
    columns = ["rhat_rank", "ess_bulk", "ess_tail", "mcse_mean", "mcse_sd", "mcse_median"]
    np.testing.assert_allclose(ours, np.transpose([reference[c] for c in columns]), rtol=1e-5)


@pytest.mark.parametrize("phi", [-0.3, 0.5, 0.9])
def test_ess_of_ar1_is_the_known_one(phi):
    ess = bff.diagnose(ar1(20_000, 20, 1, phi))["theta_0"]["ess_bulk"]
    assert ess == pytest.approx(400_000 * (1 - phi) / (1 + phi), rel=0.05)


def test_antithetic_ess_is_capped():
    ess = bff.diagnose(ar1(1000, 4, 1, -0.9))["theta_0"]["ess_bulk"]
    assert ess == pytest.approx(4000 * np.log10(4000))


def test_binary_draws_share_ranks(rng):
    chain = rng.integers(2, size=(96, 8, 5))
    table = np.asarray(bff.diagnose(chain))
    np.testing.assert_allclose(table[:, 0], 1, atol=0.02)
    np.testing.assert_allclose(table, arviz_table(chain), rtol=1e-5)


def test_single_walker_compares_its_halves():
    import arviz

    chain = ar1(600, 1, 1, 0.3)
    chain[300:] += 1
    scores = arviz.stats.diagnostics._z_scale(chain.reshape(2, 300))
    expected = arviz.rhat(scores, method="identity")
    assert bff.diagnose(chain)["theta_0"]["rhat"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("steps", [1, 2, 3])
def test_too_few_steps_give_nan(steps, rng):
    results = run_of(rng.standard_normal((steps, 5, 2)))
    assert np.isnan(results.diagnostics()).all()
    assert np.isnan(results.mcse()).all()


@pytest.mark.parametrize("kind", ["repeats", "fast to slow"])
@pytest.mark.parametrize("step", [7, 100])  # splitting 201 steps leaves out step 100
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_bad_value_spoils_only_its_column(kind, step, bad):
    chain = KINDS[kind](201, 4)
    expected = np.asarray(bff.diagnose(chain))
    expected[1] = np.nan
    chain[step, 2, 1] = bad
    np.testing.assert_allclose(bff.diagnose(chain), expected, rtol=1e-5)


def test_constant_column_is_nan_and_stuck_walker_is_finite():
    chain = ar1(200, 4, 3, 0.2)
    chain[:, :, 0] = 0.1
    chain[:, 2, 1] = 0.3
    chain[:, :, 2] = np.arange(4)
    table = np.asarray(bff.diagnose(chain))
    assert np.isnan(table[0]).all()
    np.testing.assert_allclose(table[1], arviz_table(chain[..., 1:2])[0], rtol=1e-5)
    assert table[2, 0] == np.inf


def test_values_that_differ_only_in_their_last_bits(rng):
    ranks = rng.permutation(4000).reshape(1000, 4, 1)
    close = 1 + ranks * 2.0**-52
    close[ranks == 0] = -5
    bulk = [bff.diagnose(chain)["theta_0"]["ess_bulk"] for chain in (close, ranks)]
    assert bulk[0] == bulk[1]


def test_more_samples_than_torch_quantile_takes():
    chain = torch.randn(2**22 + 1, 4, 1, generator=torch.Generator().manual_seed(0))
    results = bff.Results(chain, chain[..., 0])
    row = results.diagnostics("theta_0")["theta_0"]
    assert row == pytest.approx({"rhat": 1, "ess_bulk": 2**24, "ess_tail": 2**24}, rel=0.01)
    assert results.summary()["theta_0"]["q84"] == pytest.approx(np.quantile(results.samples, 0.84))


def test_rows_on_request(example):
    default = example.diagnostics()
    noises = ["log noise rdf", "log noise hbonds"]
    assert list(default) == [*example.explicit_names, *noises, "log_prob"]
    wanted = ["noise rdf", "log_prob", "charge C2", "sigma O", "charge C1"]
    table = example.diagnostics(wanted)
    assert list(table) == wanted
    assert table["log_prob"] == pytest.approx(default["log_prob"])
    for name in set(wanted) - {"log_prob"}:
        expected = arviz_table(example[name].reshape(500, 24, 1))[0]
        np.testing.assert_allclose(list(table[name].values()), expected, rtol=1e-5)
    with pytest.raises(KeyError, match="Did you mean 'sigma O'"):
        example.diagnostics(["sigma o"])


def test_diagnose_matches_results_and_leaves_its_input(rng):
    chain, log_prob = rng.standard_normal((50, 3, 2)), rng.standard_normal((50, 3))
    original = chain.copy()
    table = bff.diagnose(torch.from_numpy(chain), log_prob, names=["b", "a"])
    assert table == bff.Results(chain, log_prob, names=["b", "a"]).diagnostics()
    np.testing.assert_array_equal(chain, original)
