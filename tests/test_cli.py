import json
import subprocess
import sys

import pytest
import yaml

from bffresults import cli
from tests.helpers import EXAMPLE, run_of, water_chain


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
