import pytest
import torch

import bffresults as bff

pytestmark = pytest.mark.reference


@pytest.fixture
def read(data):
    folder = data / "bff"

    def read(name, nuisances=("rdf", "hb"), specs=folder / "acetate.specs.yaml"):
        return bff.Results.from_checkpoint(folder / name, specs, nuisances=nuisances)

    return read


@pytest.mark.parametrize("nuisances", [["rdf", "hb"], ["hb", "rdf"]])
def test_the_last_checkpoint_is_the_finished_run(read, data, nuisances):
    run, finished = read("acetate.ckpt", nuisances), bff.Results.load(data / "bff" / "acetate.pt")
    assert (run.names, run.specs, run.prior) == (finished.names, finished.specs, finished.prior)
    assert torch.equal(run.chain, finished.chain)
    assert torch.equal(run.log_prob, finished.log_prob)


def test_a_running_job(read):
    run = read("acetate.running.ckpt")
    assert (run.chain.shape, run.check().status) == ((100, 30, 6), "too_short")
    assert (run.info["mcmc"]["step"], run.info["mcmc"]["converged"]) == (5000, False)


def test_warmup(read):
    with pytest.raises(ValueError, match="still in warmup, at step 2,000 with 4,000 of warmup"):
        read("acetate.warmup.ckpt", None)


def test_other_specs(read, data):
    specs = bff.Specs(data / "bff" / "acetate.specs.yaml").to_dict()
    specs["bounds"]["sigma O"][1] = 0.34
    with pytest.raises(ValueError, match="fingerprint differs"):
        read("acetate.ckpt", specs=specs)
    with pytest.raises(ValueError, match="names no parameters"):
        read("acetate.ckpt", specs=None)


@pytest.mark.parametrize("nuisances", [None, ["rdf"], ["rdf", "hbond"]])
def test_the_noises_must_be_named(read, nuisances):
    with pytest.raises(ValueError, match="Name 2 of 'rdf', 'hb' and 'dist'"):
        read("acetate.ckpt", nuisances)


def test_if_every_noise_is_learned_none_need_be_named(read, data, tmp_path):
    content = torch.load(data / "bff" / "acetate.ckpt", weights_only=True)
    content["compatibility"]["ordered_models"] = ["rdf", "hb"]
    torch.save(content, tmp_path / "mcmc.ckpt")
    assert read(tmp_path / "mcmc.ckpt", None).nuisances == ("rdf", "hb")


def test_a_finished_run_is_no_checkpoint(read):
    with pytest.raises(ValueError, match=r"not a checkpoint.*Results\.load"):
        read("acetate.pt")
