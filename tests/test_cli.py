import json
import re
import subprocess
import sys

import pytest
import yaml

import bffresults as bff
from bffresults import cli
from tests.helpers import EXAMPLE, ar1, normal_run, run_of, water_chain


@pytest.fixture
def run(capsys, monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["bffresults", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def stuck(tmp_path):
    chain = water_chain()
    chain[:, 2] = chain[0, 2]
    run_of(chain).save(tmp_path / "stuck.pt")
    return tmp_path / "stuck.pt"


def test_summary_comes_with_the_verdict(run, example):
    assert run("summary", EXAMPLE) == (0, f"{example.summary()}\n\n{example.check()}\n", "")


@pytest.mark.parametrize("command", ["summary", "diagnostics"])
@pytest.mark.parametrize("form", ["yaml", "json", "csv", "markdown", "latex"])
def test_output_is_the_table_alone(run, example, command, form):
    status, out, err = run(command, EXAMPLE, "--format", form)
    assert (status, out) == (0, getattr(getattr(example, command)(), f"to_{form}")())
    assert ("Converged" in err) == (command == "summary")


def test_diagnostics_of_chosen_names(run):
    out = run("diagnostics", EXAMPLE, "--name", "charge C2", "--name", "log_prob", "-f", "json")[1]
    assert list(json.loads(out)) == ["charge C2", "log_prob"]


@pytest.mark.filterwarnings("always::bffresults.BffResultsWarning")
def test_only_check_tells_convergence_by_its_status(run, stuck):
    assert [run(command, stuck)[0] for command in ("check", "summary", "diagnostics", "draw")] == [
        1,
        0,
        0,
        0,
    ]
    assert run("draw", stuck)[2].startswith("Warning: Drawing from a run that fails check()")
    assert json.loads(run("check", stuck, "--format", "json")[1])["status"] == "stuck"
    assert run("check", EXAMPLE)[0] == 0
    assert run("check", EXAMPLE, "--ess-min", 1e6)[0] == 1


def test_draw(run, example, tmp_path):
    path = tmp_path / "sets.yaml"
    options = ("draw", EXAMPLE, "-n", 2, "--seed", 1, "--include-map", "--decimals", 3)
    expected = {
        name: values.tolist()
        for name, values in example.draw(2, seed=1, include_map=True, decimals=3).items()
    }
    status, out, _ = run(*options, "--out", path)
    assert (status, yaml.safe_load(path.read_text())) == (0, expected)
    assert out.splitlines()[1].split()[:2] == ["map", f"{expected['charge C1'][0]:.3f}"]
    assert run(*options, "--out", path)[0] == 2
    assert run(*options, "--out", path, "--overwrite", "--format", "yaml")[1] == path.read_text()


def test_draw_never_writes_over_the_run(run, stuck):
    before = stuck.read_bytes()
    assert run("draw", stuck, "--out", stuck, "--overwrite")[0] == 2
    assert stuck.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "absent.pt"], "absent.pt: No such file"),
        (["check", __file__], "not a results.pt"),
        (["check", EXAMPLE, "--rhat-tol", 0.5], "above 1"),
        (["summary", EXAMPLE, "--device", "cuda:99"], "cuda:99"),
        (["diagnostics", EXAMPLE, "--name", "sigma"], "Error: There is no parameter 'sigma'"),
        (["draw", EXAMPLE, "--distribution", "gauss"], "must be one of"),
    ],
)
def test_an_error_is_one_line_and_status_2(run, arguments, message):
    status, out, err = run(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_help_needs_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "bffresults", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "diagnostics" in done.stdout
    assert "torch" not in done.stderr


def test_report_and_plot_write_beside_the_run(run, stuck):
    status, out, _ = run("report", stuck, "--name", "theta_1")
    page = stuck.with_name("stuck-report.html")
    assert (status, out.splitlines()[-1]) == (0, f"Wrote {page}")
    assert out.startswith("Not converged: walkers are stuck.")
    assert "<h1>stuck.pt</h1>" in page.read_text(encoding="utf-8")
    assert str(stuck.parent) not in page.read_text(encoding="utf-8")

    status, out, _ = run("plot", stuck, "--figure", "corner", "--figure", "trace", "-f", "SVG")
    written = sorted(stuck.with_name("stuck-figures").iterdir())
    assert (status, out.split()) == (0, list(map(str, written)))
    assert [path.name for path in written] == ["corner.svg", "trace.svg"]


def test_report_and_plot_never_replace_the_run(run, stuck):
    before = stuck.read_bytes()
    for command in ("report", "plot"):
        status, _, err = run(command, stuck, "--out", stuck)
        assert (status, err[:6]) == (2, "Error:")
    assert stuck.read_bytes() == before


def test_the_selection_options(run, example):
    options = ["--discard", 10, "--thin", 3, "--walkers", "0,2, 5-7"]
    _, out, _ = run("summary", EXAMPLE, *options, "-f", "json")
    assert json.loads(out) == example.select(10, 3, [0, 2, 5, 6, 7]).summary()
    for option, value in (("--discard", "1.5"), ("--walkers", "3-1"), ("--walkers", "a")):
        status, _, error = run("check", EXAMPLE, option, value)
        assert (status, error.startswith(f"Error: {option} must")) == (2, True)


def test_the_advised_options_mend_the_run(run, tmp_path):
    chain = ar1(2000, 8, 2, 0.5)
    chain[:100] += 5
    chain[:, 3] += 9
    normal_run(chain).save(tmp_path / "run.pt")
    status, out, _ = run("check", tmp_path / "run.pt")
    options = re.search(r"--discard \d+ --walkers [\d,-]+", out)[0].split()
    assert (status, run("check", tmp_path / "run.pt", *options)[0]) == (1, 0)
    assert run("check", tmp_path / "run.pt", *options[2:], "--discard", "auto")[0] == 0
    _, out, _ = run("check", tmp_path / "run.pt", "--discard", 20, "--thin", 2, "--walkers", "1-7")
    assert "In the file, walker 2 is walker 3." in out
    discard = re.search(r"--discard (\d+) --thin 2 --walkers 1-2,4-7\n", out)[1]
    assert 100 <= int(discard) <= 140


def test_convert(run, example, tmp_path):
    first, second = tmp_path / "run.nc", tmp_path / "run.pt"
    assert run("convert", EXAMPLE, first)[0] == run("convert", first, "-o", second)[0] == 0
    assert bff.Results.load(second).summary() == example.summary()
    for arguments, message in (
        ((first, second), "--overwrite"),
        ((second, second, "--overwrite"), "replace the run"),
        ((first, tmp_path / "run.csv"), ".pt or .nc"),
        ((first,), ".pt or .nc"),
        ((first, second, tmp_path / "both.pt"), "Results.concat"),
    ):
        status, _, error = run("convert", *arguments)
        assert (status, message in error) == (2, True)
    assert run("convert", first, second, "--overwrite", "--thin", 2)[0] == 0
    assert bff.Results.load(second).n_samples == example.n_samples // 2


def test_compare(run, example, stuck, tmp_path):
    example.select(walkers=range(12)).save(tmp_path / "half.pt")
    status, out, error = run("compare", EXAMPLE, tmp_path / "half.pt", "-f", "json")
    assert (status, error) == (0, "")
    assert json.loads(out) == bff.compare(example, example.select(walkers=range(12)))
    example.save(tmp_path / "same.pt")
    assert "half: shift" in run("compare", EXAMPLE, tmp_path / "half.pt", tmp_path / "same.pt")[1]
    assert "stuck.pt fails the check" in run("compare", stuck, stuck)[2]


@pytest.mark.reference
@pytest.mark.filterwarnings("default:Drawing")
@pytest.mark.parametrize("command", ["summary", "diagnostics", "check", "draw", "report", "plot"])
def test_every_command_reads_other_samplers_files(run, data, command, tmp_path):
    chains = sorted((data / "cmdstan" / "cmdstanpy").glob("logistic*"))
    bff.Results.load(chains).to_netcdf(tmp_path / "run.nc")
    checkpoint = [data / "bff" / "acetate.ckpt", "--specs", data / "bff" / "acetate.specs.yaml"]
    sources = [chains, [data / "emcee" / "blobs.h5", "--group", "mcmc"], [tmp_path / "run.nc"]]
    options = {"report": ["-o", tmp_path / "a.html"], "plot": ["-o", tmp_path, "--figure", "trace"]}
    for source in [*sources, [*checkpoint, "--nuisance", "rdf", "--nuisance", "hb"]]:
        status, out, error = run(command, *source, *options.get(command, []))
        assert (status in (0, int(command == "check")), bool(out), "Error" in error) == (1, 1, 0)
