import numpy as np
import pytest
import torch

import bffresults as bff
from benchmarks.workloads import ensemble, metropolis
from tests.helpers import ar1, assert_aligned, normal_run, rich_run, water_specs

concat = bff.Results.concat


@pytest.mark.parametrize(
    ("along", "axis", "size"), [("steps", 0, (25, 6)), ("walkers", 1, (40, 3))]
)
def test_concat_keeps_everything_aligned(along, axis, size, tmp_path):
    runs = [rich_run(), rich_run(*size, seed=1), rich_run(seed=2)]
    concat(iter(runs), along).save(tmp_path / "run.pt")
    joined = bff.Results.load(tmp_path / "run.pt")
    assert torch.equal(joined.chain, torch.cat([run.chain for run in runs], axis))
    assert torch.equal(joined.log_prob, torch.cat([run.log_prob for run in runs], axis))
    assert len(joined.qoi_index) == sum(len(run.qoi_index) for run in runs)
    assert_aligned(joined)
    assert joined.groups == ((0,) * 6 + (1,) * 3 + (2,) * 6 if axis else None)
    assert joined.info["mcmc"]["n_walkers"] == joined.chain.shape[1]
    assert [own["seed"] for own in joined.info["runs"]] == [0, 1, 2]
    assert ("total_steps" in joined.info["mcmc"]) == bool(axis)
    assert not any(key in str(joined.info) for key in ("converged", "max_rhat", "min_ess"))


def test_groups_follow_further_joins_and_selections():
    a, b, c = (rich_run(walkers=2, seed=seed) for seed in range(3))
    joined = concat([concat([a, b]), c])
    assert joined.groups == (0, 0, 1, 1, 2, 2)
    assert joined.select(walkers=[5, 0]).groups == (2, 0)
    assert joined.select(walkers=[2, 3]).groups is None
    assert concat([joined.select(walkers=[0, 2]), c]).groups == (0, 1, 2, 2)


def test_what_only_one_run_stores_is_kept():
    bare = rich_run(seed=1, qoi_index=None, qoi_log_likelihood=None, qoi=None, sample_stats=None)
    joined = concat([bare, rich_run()])
    np.testing.assert_array_equal(
        joined.qoi_log_likelihood["q"], 10 * joined["sigma O"][joined.qoi_index]
    )
    assert (joined.qoi, joined.divergences) == (rich_run().qoi, rich_run().divergences)
    assert np.isnan(joined.sample_stats["energy"][:, :6]).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"derived": {"other": np.zeros((40, 6))}},
            r"only runs\[0\] has 'twice', and only .*'other'",
        ),
        ({"specs": water_specs(hydrogen=(0.1, 0.6))}, r"bounds\['charge H'\] is \(0.2, 0.6\) in"),
        ({"specs": water_specs(target=0.1)}, r"\['charge O'\]\['target'\] is 0.0 in .* 0.1 in"),
        ({"prior": [bff.Prior("normal", 0.4, 1)] * 3}, r"prior\['charge H'\]\['b'\] is 0.08"),
        ({"prior": None}, r"prior is .* None in runs\[1\]"),
        ({"qoi": {"q": {"n_eff": 3.0}}}, r"qoi\['q'\]\['n_eff'\] is 2.0"),
        ({"log_prob": None}, "log_prob is 'present' in"),
        ({"steps": 30}, r"40 and 30. Shorten the longer with runs\[0\].select\(discard=10\)"),
        ({"seed": 0}, r"runs\[1\] repeats states of runs\[0\]"),
    ],
)
def test_runs_that_do_not_fit_are_refused_with_the_difference(changes, message):
    with pytest.raises(ValueError, match=message):
        concat([rich_run(), rich_run(**{"seed": 1} | changes)])


def test_other_mistakes():
    run, chain = rich_run(), ar1(10, 2, 2, 0)
    with pytest.raises(ValueError, match="order of the names"):
        concat([normal_run(chain, names=["a", "b"]), normal_run(-chain, names=["b", "a"])])
    with pytest.raises(ValueError, match="same walkers"):
        concat([run, rich_run(walkers=5, seed=1)], "steps")
    with pytest.raises(ValueError, match=r"or runs\[1\].select\(discard=25\)"):
        concat([run, concat([run.select(15), rich_run(seed=1)], "steps")], "steps")
    with pytest.raises(ValueError, match="along must be"):
        concat([run], "chains")
    for wrong in ([], run):
        with pytest.raises(ValueError, match="list of runs"):
            concat(wrong)
    with pytest.raises(TypeError, match=r"Results\.load"):
        concat(["a.pt", "b.pt"])


@pytest.mark.parametrize("along", ["steps", "walkers"])
def test_any_overlap_is_refused(along):
    run = bff.Results(*metropolis(600, 10, 3, np.float32))
    head = bff.Results(run.chain[:300], run.log_prob[:300])
    late = bff.Results(run.chain[250:550], run.log_prob[250:550])
    for pair in ([late, head], [head, late], [head, run.select(thin=2)]):
        with pytest.raises(ValueError, match="repeats states"):
            concat(pair, along)


@pytest.mark.parametrize("digits", [0, 1, 2, 3, 4, 5])
@pytest.mark.parametrize(("steps", "walkers"), [(20, 2), (1000, 1), (5000, 20)])
def test_values_that_recur_by_chance_are_no_overlap(digits, steps, walkers):
    runs = [bff.Results(ar1(steps, walkers, 1, 0.5, seed).round(digits)) for seed in range(3)]
    assert concat(runs).n_samples == concat(runs, "steps").n_samples == 3 * steps * walkers


def test_other_surrogates_are_another_model():
    a, b = (
        rich_run(seed=n, info={"compatibility": {"model_fingerprints": {"q": n}}}) for n in (1, 2)
    )
    with pytest.raises(ValueError, match=r"model_fingerprints\['q'\] is 1 in"):
        concat([a, b])


def test_a_selection_leaves_no_stale_warmup_of_the_joined_runs():
    joined = concat([rich_run().select(10), rich_run(30, seed=1)])
    assert [own["mcmc"]["warmup"] for own in joined.info["runs"]] == [150, 100]
    assert "warmup" not in str(joined.select(5).info)


def test_a_rejected_move_between_the_parts_is_no_overlap():
    chain = ar1(20, 4, 1, 0).repeat(3, axis=0)
    assert concat([normal_run(chain[:31]), normal_run(chain[31:])], "steps").n_samples == 240


@pytest.fixture(scope="module")
def ensembles():
    return [ensemble(4000, 32, 2, seed) for seed in range(4)]


def test_groups_show_a_shift_that_rhat_passes(ensembles):
    (a, log_a), (b, log_b) = ensembles[:2]
    shifted = b + np.array([0, 0.14])
    joined = concat([bff.Results(a, log_a), bff.Results(shifted, log_b)])
    assert bff.Results(joined.chain, joined.log_prob).check()
    (problem,) = joined.check().problems
    assert (problem.kind, problem.names) == ("runs_disagree", ("theta_1",))


def test_groups_name_the_odd_run_and_see_a_width(ensembles):
    runs = [bff.Results(chain * (1.2 if n == 2 else 1)) for n, (chain, _) in enumerate(ensembles)]
    assert "Group 2, counted from 0, lies farthest" in concat(runs).check().text


def test_groups_that_agree_pass_but_clear_nothing(ensembles):
    runs = [bff.Results(*run) for run in ensembles]
    assert concat(runs).check()
    assert concat([run.select(3500) for run in runs]).check().status == "too_short"


def test_groups_seldom_fail_healthy_runs():
    def fails(seed):
        runs = [normal_run(ar1(400, 2, 3, 0.5, 3 * seed + group)) for group in range(3)]
        return any(problem.kind == "runs_disagree" for problem in concat(runs).check().problems)

    assert sum(map(fails, range(150))) <= 4


@pytest.mark.reference
def test_real_runs(data):
    first, second = (bff.Results.load(data / "bff" / f"acetate{n}.pt") for n in ("", "_rerun"))
    joined = concat([first.select(discard=100), second])
    assert joined.check()
    np.testing.assert_allclose(joined.qoi_influence(), first.qoi_influence(), atol=0.08)
    table = bff.compare(first, second)
    assert [row["flag"] for row in table.values()] == [""] * 7
    assert max(abs(row["shift_std"]) for row in table.values()) < 0.06
