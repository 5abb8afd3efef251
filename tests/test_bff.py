"""BFF's files open here, ours open in BFF, and its notebooks keep working."""

import json

import bff as peer
import numpy as np
import pytest
import torch
import yaml
from bff.bayes.priors import Priors as PeerPriors
from bff.domain.specs import Specs as PeerSpecs
from bff.workflows.validate.main import load_parameter_samples

import bffresults as bff
from tests.helpers import BFF_RUNS, EXAMPLE, matrix, run_of, water_chain, water_specs


@pytest.mark.reference
@pytest.mark.parametrize("name", BFF_RUNS)
def test_real_runs_give_bffs_numbers(data, name):
    results = bff.Results.load(data / "bff" / f"{name}.pt")
    expected = json.loads((data / "bff" / f"{name}.expected.json").read_text())
    for key in ("names", "explicit_names", "implicit_names", "nuisance_names"):
        assert getattr(results, key) == tuple(expected[key])
    assert (results.info, results.qoi) == (expected["info"], expected["qoi"])
    assert results.map == pytest.approx(expected["map"], rel=1e-12)
    for parameter, row in results.summary().items():
        assert row | {"mode": 0} == pytest.approx(
            expected["summary"][parameter] | {"mode": 0}, rel=1e-12
        )
    # BFF's ESS departs from Stan's by up to 2 %.
    assert list(results.diagnostics()) == list(expected["diagnostics"])
    np.testing.assert_allclose(
        results.diagnostics(), bff.Table(expected["diagnostics"]), rtol=0.025
    )
    assert bool(results.check()) == expected["info"]["mcmc"]["converged"]


@pytest.mark.reference
def test_verdicts_on_real_runs(data):
    unconverged, water, acetate = (
        bff.Results.load(data / "bff" / f"{name}.pt").check()
        for name in ("unconverged", "water", "acetate")
    )
    assert (unconverged.status, unconverged.problems[0].walkers) == ("stuck", (1, 4))
    assert "several modes in 'sigma O'" in water.text
    assert "piled" in water.text
    assert acetate.notes == []


@pytest.mark.reference
def test_a_checkpoint_is_recognised(data):
    with pytest.raises(ValueError, match="sampler checkpoint"):
        bff.Results.load(data / "bff" / "acetate.ckpt")


@pytest.mark.reference
@pytest.mark.parametrize("name", BFF_RUNS)
def test_real_runs_saved_again_open_in_bff(data, name, tmp_path):
    source, path = data / "bff" / f"{name}.pt", tmp_path / "results.pt"
    bff.Results.load(source).save(path)
    assert torch.load(path, weights_only=True)["chain"].dtype == torch.float32
    found, expected = peer.Results.load(path), peer.Results.load(source)
    for key in ("info", "specs", "prior", "qoi", "names"):
        assert getattr(found, key) == getattr(expected, key)
    for key in ("samples", "log_prob", "qoi_index", "qoi_log_likelihood"):
        np.testing.assert_equal(getattr(found, key), getattr(expected, key))


def test_attributes_are_bffs(example):
    theirs = peer.Results.load(EXAMPLE)
    assert {name for name in dir(theirs) if not name.startswith("_")} <= set(dir(example))
    assert (example.specs, example.prior, example.n_samples) == (
        theirs.specs,
        theirs.prior,
        theirs.n_samples,
    )
    np.testing.assert_allclose(example.samples, theirs.samples, rtol=1e-12)
    grid = np.linspace(-1, 1, 41)
    for name in example.names:
        expected = theirs.prior_density(name, grid)
        if expected is None:
            assert example.prior_density(name, grid) is None
        else:
            np.testing.assert_allclose(
                example.prior_density(name, grid), expected, rtol=1e-4, atol=1e-9
            )
    assert example.prior_density("log noise rdf", [-2]) == pytest.approx(1 / np.sqrt(8 * np.pi))


@pytest.mark.parametrize("kind", ["normal", "uniform"])
def test_bffs_objects_are_accepted(kind):
    specs = PeerSpecs(water_specs())
    arguments = (specs.explicit_bounds, kind, specs.explicit_names, ["log noise a"])
    theirs, ours = PeerPriors.from_bounds(*arguments), bff.Priors.from_bounds(*arguments)
    results = run_of(np.tile(water_chain(), 2)[..., :3], specs, theirs, ["a"])
    assert (results.specs, results.prior) == (bff.Specs(water_specs()), ours)
    theta = results.chain[0]
    torch.testing.assert_close(ours.log_prob(theta), theirs.log_prob(theta))
    np.testing.assert_allclose([ours.means, ours.scales], [theirs.means, theirs.scales])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_bff_opens_a_bare_run_with_specs(dtype, tmp_path):
    results = run_of(torch.from_numpy(water_chain()).to(dtype), water_specs())
    results.save(tmp_path / "results.pt")
    np.testing.assert_allclose(peer.Results.load(tmp_path / "results.pt").samples, results.samples)


def test_bff_refuses_a_run_without_specs(tmp_path):
    run_of(water_chain(), names=["b", "a"]).save(tmp_path / "results.pt")
    with pytest.raises(ValueError, match=r"results\.pt"):
        peer.Results.load(tmp_path / "results.pt")


def test_bffs_run_without_specs_keeps_its_column_order(tmp_path, rng):
    names, path = [f"theta_{index}" for index in range(12)], tmp_path / "results.pt"
    specs = PeerSpecs({"bounds": {name: [-1e5, 1e5] for name in names}, "charge_constraints": []})
    chain = rng.standard_normal((500, 4, 13)) + np.append(np.arange(12) * 2e4, 0)
    info = {"specifications_fingerprint": None}
    peer.Results(chain, chain[..., 0], specs, nuisances=["q"], info=info).save(path)
    for _ in range(2):
        results = bff.Results.load(path)
        assert results.names == (*names, "noise q")
        assert results["theta_10"].mean() == pytest.approx(2e5, abs=1)
        assert results.check()
        assert results.draw(1)["theta_11"] == pytest.approx(2.2e5, abs=5)
        results.save(path)
        assert peer.Results.load(path).info == info


@pytest.mark.parametrize(
    "options", [{}, {"implicit": True}, {"decimals": 3}, {"decimals": 3, "implicit": True}]
)
def test_bff_validate_reads_the_draws(example, options, tmp_path):
    path = tmp_path / "sets.yaml"
    sets = example.draw(4, seed=1, include_mean=True, include_map=True, fn_out=path, **options)
    read = load_parameter_samples(path, PeerSpecs(example.specs.to_dict()))
    np.testing.assert_array_equal(
        read, matrix({name: sets[name] for name in example.explicit_names})
    )


def test_written_specs_and_summary(example, tmp_path):
    example.specs.write(tmp_path / "specs.yaml")
    assert example.specs == PeerSpecs.load(tmp_path / "specs.yaml")
    example.write_summary(tmp_path / "summary.yaml")
    assert yaml.safe_load((tmp_path / "summary.yaml").read_text()) == example.summary()
