"""The examples in the README, the manual and the docstrings run, and links lead somewhere."""

import doctest
import importlib
import os
import re
import shutil
import subprocess
import sys

import nbclient
import nbformat
import numpy as np
import pytest

import bffresults as bff
from tests.helpers import EXAMPLE, ROOT, water_specs

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted((ROOT / "bffresults").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "examples").mkdir()
    shutil.copy(EXAMPLE, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run_and_print_what_is_shown(page, folder, capsys):
    exec("\n".join(blocks(page, "python")), {})
    printed = capsys.readouterr().out
    assert all(shown in printed for shown in blocks(page, "text"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_is_in_a_block_that_no_test_reads(page):
    # The README's shell commands make an environment and run these very tests.
    elsewhere = {"README.md": {"sh"}, "command-line.md": {"sh"}, "files.md": {"yaml"}}
    known = {"{toctree}", "{eval-rst}", *elsewhere.get(page.name, ())}
    if blocks(page, "python"):
        known |= {"python", "text"}
    fences = re.findall(r"^ *(?:```|~~~)(.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    assert set(fences[::2]) <= known


@pytest.mark.parametrize("module", MODULES_WITH_EXAMPLES)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(importlib.import_module(module), verbose=False)
    assert attempted
    assert not failed


def test_shell_examples(folder):
    (script,) = blocks(ROOT / "docs" / "command-line.md", "sh")
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-ec", script], env=os.environ | {"PATH": path}, capture_output=True, check=True
    )
    assert b"ready to validate" in done.stdout
    assert (folder / "table.tex").read_text().startswith(r"\begin{tabular}")
    for name in ("sets.yaml", "paper/corner.pdf", "examples/results-report.html"):
        assert (folder / name).exists()


def assert_each_figure_once(notebook):
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        images = [output for output in cell.outputs if "image/png" in output.get("data", ())]
        assert len(images) == cell.source.count(".plot_"), cell.source
        errors = [output.text for output in cell.outputs if output.get("name") == "stderr"]
        # A progress bar rewrites one line, and a warning ends its own.
        assert "\n" not in "".join(errors)


def test_the_tour_runs_and_shows_each_figure_once(folder, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    monkeypatch.setenv("TMPDIR", str(folder))
    tour = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    for source in (
        "figure = results.plot_rank()\nfigure",
        "results.plot_rank()\nresults.plot_rank()",
        "results.plot_rank();",
        "import matplotlib.pyplot as plt\nresults.plot_rank()\nplt.show()",
    ):
        tour.cells.append(nbformat.v4.new_code_cell(source))
    nbclient.execute(tour, cwd=str(folder / "examples"))
    assert_each_figure_once(tour)


@pytest.mark.parametrize("name", ["residuals", "three-uncertainties"])
def test_the_lessons_run_and_are_stored_with_their_figures(name, folder, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    stored, fresh = (nbformat.read(ROOT / "examples" / f"{name}.ipynb", 4) for _ in range(2))
    nbclient.execute(fresh, cwd=str(folder))
    for notebook in (stored, fresh):
        assert_each_figure_once(notebook)


def test_specs_example(folder):
    (folder / "specs.yaml").write_text(*blocks(ROOT / "docs" / "files.md", "yaml"))
    assert bff.Specs("specs.yaml") == bff.Specs(water_specs(selection="resname SOL"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / link).exists()


def test_the_script_makes_the_example(folder, example):
    subprocess.run([sys.executable, ROOT / "examples" / "make_results.py", "new.pt"], check=True)
    made = bff.Results.load("new.pt")
    assert made.check()
    shifts = (made.samples.mean(0) - example.samples.mean(0)) / example.samples.std(0)
    np.testing.assert_allclose(shifts, 0, atol=0.1)
