import arviz
import numpy as np
import pytest

import bffresults as bff

# files, chains, draws, divergences: as counted in the data's SOURCE.md
REAL = [
    ("arviz/output_warmup?.csv", 4, 100, 0),
    ("cmdstanpy/logistic_output_?.csv", 4, 100, 0),
    ("cmdstanpy/multidim_vars.csv", 1, 20, 0),
    ("cmdstanpy/fixed_param_sample.csv", 1, 100, None),
    ("cmdstanpy/no_param_hmc_sample.csv", 1, 100, 0),
    ("cmdstanr/model1-?-warmup.csv", 2, 100, 1),
    ("cmdstanr/model1-2-no-warmup.csv", 1, 100, 14),
    ("cmdstanr/model1-1-dense_e_metric.csv", 1, 1, 0),
    ("cmdstan/bern_fitted_params_thin.csv", 1, 100, 0),
    ("cmdstan/matrix_output.csv", 1, 10, None),
    ("cmdstan/eight_schools_output.csv", 1, 1000, 7),
    ("cmdstan/mix_output.?.csv", 2, 1000, 0),
    ("../stan-blocker/blocker.?.csv", 2, 1000, None),
]
CLEAN = """\
# model = toy_model
# method = sample (Default)
#     num_samples = 5
#     num_warmup = 3
#     save_warmup = true
#     thin = 2
lp__,accept_stat__,stepsize__,divergent__,a,b.1,b.2
-90,1,1,1,9,9,9
-80,1,1,1,8,8,8
# Adaptation terminated
# 1.5, 2.5
-1,0.9,0.5,0,0.1,inf,1e-300
-2,0.8,0.5,1,0.30000000000000004,-inf,+2
-3,0.7,0.5,0,-0.5,nan,1.25e+05
#
#  Elapsed Time: 0.1 seconds
"""
DRAWS = [[0.1, np.inf, 1e-300], [0.1 + 0.2, -np.inf, 2], [-0.5, np.nan, 125_000]]
UNFINISHED = CLEAN.partition("-3,0.7")[0].replace("0,0.1,", "0,7,")
NO_FOOTER = CLEAN.partition("#\n")[0]


@pytest.fixture
def write(tmp_path):
    def write(text, name="out.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.reference
@pytest.mark.parametrize(("pattern", "chains", "draws", "divergences"), REAL)
def test_real_files(data, pattern, chains, draws, divergences):
    run = bff.Results.load(data / "cmdstan" / pattern)
    assert (*run.chain.shape[:2], run.divergences) == (draws, chains, divergences)
    assert (run.check().status == "divergences") == bool(divergences)
    assert (run.log_prob is None) == ("param_" in pattern)
    if "no_param" not in pattern:
        theirs = arviz.from_cmdstan(sorted(map(str, (data / "cmdstan").glob(pattern))))
        ours = run.to_arviz()
        assert set(ours.posterior.data_vars) == set(theirs.posterior.data_vars)
        for name, values in theirs.posterior.items():
            np.testing.assert_array_equal(ours.posterior[name], values)
        for name in set(theirs.sample_stats) - ({"lp"} if run.log_prob is None else set()):
            np.testing.assert_array_equal(ours.sample_stats[name], theirs.sample_stats[name])
    again = bff.Results.from_arviz(run.to_arviz())
    assert (again.names, again.divergences) == (run.names, divergences)
    np.testing.assert_array_equal(again.samples, run.samples)


@pytest.mark.reference
def test_cmdstans_own_diagnoses(data):
    folder = data / "cmdstan" / "cmdstan"
    schools = bff.Results.load(folder / "eight_schools_output.csv").check().text
    assert "7 of 1,000 transitions diverged" in schools
    assert "E-BFMI is as low as 0.26" in schools
    rhats = bff.Results.load(sorted(folder.glob("mix_output.*"))).diagnostics()
    expected = {"mu[1]": 1.8275, "mu[2]": 1.8277, "sigma[1]": 1.0239, "sigma[2]": 1.0071}
    assert {name: rhats[name]["rhat"] for name in expected} == pytest.approx(expected, abs=1e-4)
    assert bff.Results.load(folder / "matrix_output.csv")["y[2,1]"][0] == 0.929401


@pytest.mark.reference
@pytest.mark.parametrize(
    ("name", "cause"),
    [("model1-3-no-samples", "has no draws"), ("bernoulli-1-optimize", "'optimize', not of MCMC")],
)
def test_real_files_without_draws(data, name, cause):
    with pytest.raises(ValueError, match=f"{name}.csv: .*{cause}"):
        bff.Results.load(data / "cmdstan" / "cmdstanr" / f"{name}.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        NO_FOOTER,
        NO_FOOTER.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("# Adaptation terminated\n", ""),
        CLEAN.replace("# Adaptation terminated\n", "").replace("true", "1"),
        CLEAN.replace("nan", "-nan").replace(",inf", ",+inf"),
        CLEAN.replace("nan", "NaN").replace("inf", "Inf"),
        CLEAN.replace("# 1.5, 2.5", '"# 1.5, 2.5",,,,,').replace("thin = 2", "thin = 2,,,,,,"),
        CLEAN[CLEAN.index("lp__") :],
    ],
)
def test_forms_of_one_file(write, text):
    run = bff.Results.load(write(text))
    assert (run.names, run.divergences) == (("a", "b[1]", "b[2]"), 1)
    np.testing.assert_array_equal(run.samples, DRAWS)
    assert run.log_prob.ravel().tolist() == [-1, -2, -3]
    assert run.sample_stats["acceptance_rate"].ravel().tolist() == [0.9, 0.8, 0.7]


def test_the_fixed_parameter_sampler_has_no_warmup_and_no_map(write):
    header = CLEAN.partition("lp__")[0] + "# algorithm = fixed_param\n"
    run = bff.Results.load(write(header + "lp__,accept_stat__,y\n0,0,1\n0,0,2\n0,0,3\n"))
    assert (run["y"].tolist(), run.log_prob, run.divergences) == ([1, 2, 3], None, None)


@pytest.mark.parametrize("cut", [1, 4, 12])
def test_a_half_written_row_is_never_read_as_a_number(write, cut):
    text = NO_FOOTER.replace("num_samples = 5", "num_samples = 500")[:-cut]
    with pytest.warns(bff.BffResultsWarning, match="half written"):
        np.testing.assert_array_equal(bff.Results.load(write(text)).samples, DRAWS[:2])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (CLEAN.partition("lp__")[0], "only comments"),
        (CLEAN.partition("# Adapt")[0], "2 rows are all warmup"),
        (CLEAN.replace("= sample", "= variational"), "'variational', not of MCMC"),
        ("name,mean\nx,1\n", "not MCMC output of CmdStan.*'name' and 'mean'"),
        (CLEAN.replace(",", ";"), "not separated by commas"),
        (CLEAN.replace(",-inf,+2", ",2"), "line 13 has 6 values for 7 columns"),
        (CLEAN.replace("-inf", "NA"), "line 13 has 'NA' in 'b.1'"),
        (CLEAN.replace("1.25e+05", ""), "line 14 has '' in 'b.2'"),
        (CLEAN.replace("b.1,b.2", "p_a,g_a"), "diagnostic file"),
        (CLEAN.replace("b.2", "chain__"), "several chains"),
        (CLEAN + CLEAN, "a second chain begins in line 23"),
        (CLEAN.replace("b.2", "x.1000000000.1000000000"), "'x.1000000000.1000000000' declares"),
        (CLEAN.replace("b.2", "x.2000.2000.2000"), "more than 2,147,483,647 values"),
        (CLEAN.replace("samples = 5", f"samples = {10**15}"), f"num_samples is {10**15}, outside"),
        (CLEAN.replace("thin = 2", "thin = 0"), "thin is 0, outside 1 to"),
        ("\x1f\x08\0binary", "not UTF-8 text"),
    ],
)
def test_bad_files(write, text, cause):
    with pytest.raises(ValueError, match=f"out.csv: .*{cause}"):
        bff.Results.load(write(text))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (UNFINISHED, "out.csv has 3 and 2.csv has 2.*truncate=True"),
        (CLEAN.replace("b.2", "c"), "only one has 'b.2' and 'c'"),
        (CLEAN.replace("toy", "other"), "'other_model' and 'toy_model'"),
        (CLEAN, "the same draws"),
    ],
)
def test_files_that_are_not_one_run(write, text, cause):
    with pytest.raises(ValueError, match=cause):
        bff.Results.from_cmdstan([write(CLEAN), write(text, "2.csv")])


def test_the_chains_of_a_running_job_are_cut_on_request(write):
    run = bff.Results.from_cmdstan([write(CLEAN), write(UNFINISHED, "2.csv")], truncate=True)
    assert run["a"].tolist() == [0.1, 7, 0.1 + 0.2, 0.1 + 0.2]


def test_a_folder_is_read_in_numeric_order_and_variables_are_chosen(write, tmp_path):
    for number in (10, 2, 1):
        write(CLEAN.replace("0,0.1,", f"0,{number},"), f"out_{number}.csv")
    run = bff.Results.from_cmdstan(tmp_path, variables=["a"], bounds={"a": (-1, None)})
    assert (run.names, run.chain[0].ravel().tolist()) == (("a",), [1, 2, 10])
    with pytest.raises(ValueError, match="no parameter 'c'"):
        bff.Results.from_cmdstan(tmp_path, variables=["c"])
    with pytest.raises(FileNotFoundError, match="no CSV file"):
        bff.Results.from_cmdstan(tmp_path / "other_*.csv")


def test_complex_numbers_and_tuples(write):
    columns = "z.real,z.imag,t:1,t:2.1,t:2.2,u.1:1,u.1:2.1"
    run = bff.Results.load(write(f"lp__,accept_stat__,{columns}\n-1,1,1,2,3,4,5,6,7\n"))
    assert run.names == ("z[real]", "z[imag]", "t:1", "t:2[1]", "t:2[2]", "u[1:1]", "u[1:2,1]")
    assert bff.Results.from_arviz(run.to_arviz()).map == run.map


def test_only_the_rows_and_columns_that_are_there_take_memory(write):
    text = CLEAN.replace("samples = 5", "samples = 2147483647").replace("b.2", "x.40000.50000")
    run = bff.Results.load(write(text))
    assert (run.names, run.chain.shape) == (("a", "b[1]", "x[40000,50000]"), (3, 1, 3))
