"""What every figure promises: legible, in the user's style, small, and shown once."""

import functools
import inspect
import io
import pickle
import shutil
import subprocess
import sys

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure

import bffresults as bff
from bffresults.plots import canvas, corner_layout
from bffresults.plots.options import FIGURES
from bffresults.plots.selection import Selection
from tests.helpers import BFF_RUNS, EXAMPLE, ar1, run_of
from tests.plots.cases import CASES, ODD_NAMES
from tests.plots.reading import drawn_texts, faults, words


@functools.cache
def case(name):
    return CASES[name]()


def every_figure(results):
    return {
        kind: getattr(results, f"plot_{kind}")() for kind in Selection.of(results, None).figures
    }


def assert_legible(results, widest):
    for kind, figure in every_figure(results).items():
        assert (kind, faults(figure)) == (kind, [])
        assert figure.get_figwidth() <= widest


@pytest.mark.parametrize("name", CASES)
def test_hard_cases_are_legible(name):
    assert_legible(case(name), 18 if name == "forty" else 12)


@pytest.mark.reference
@pytest.mark.parametrize("name", BFF_RUNS)
def test_real_runs_are_legible(data, name):
    assert_legible(bff.Results.load(data / "bff" / f"{name}.pt"), 9)


@pytest.mark.parametrize(
    "style",
    [
        "classic",
        "dark_background",
        "seaborn-v0_8-poster",
        {"font.size": 6, "font.family": "serif", "xtick.direction": "in", "ytick.right": True},
        {"font.size": 18, "axes.labelweight": "bold", "figure.constrained_layout.use": True},
        {"figure.autolayout": True, "axes.grid": True, "ytick.labelsize": 15, "figure.dpi": 60},
    ],
    ids=str,
)
def test_styles_are_legible_and_left_as_they_were(style):
    results = case("odd_names")
    with plt.style.context(style):
        before = dict(mpl.rcParams)
        assert_legible(results, 20)
        assert dict(mpl.rcParams) == before


@pytest.mark.parametrize("kind", FIGURES)
def test_the_users_style_shows(example, kind):
    style = {
        "font.family": "monospace",
        "axes.labelsize": 13,
        "axes.prop_cycle": plt.cycler(color=["#123456", "#654321"]),
        "figure.facecolor": "#fafad2",
    }
    with plt.rc_context(style):
        figure = getattr(example, f"plot_{kind}")(names=["sigma O"])
    name = next(axes.xaxis.label for axes in figure.axes if axes.get_xlabel())
    assert (name.get_fontsize(), name.get_fontfamily()) == (13, ["monospace"])
    assert mpl.colors.same_color(figure.get_facecolor(), "#fafad2")
    figure.canvas.draw()
    red, green, blue = np.asarray(figure.canvas.buffer_rgba()).astype(int).T[:3]
    assert not ((blue - red > 90) & (green - red > 50)).any()  # our own blue


@pytest.mark.skipif(not (shutil.which("latex") and shutil.which("dvipng")), reason="needs LaTeX")
def test_names_are_literal_under_usetex():
    with plt.rc_context({"text.usetex": True}):
        figure = case("odd_names").plot_marginals(names=ODD_NAMES[1:3])
        assert r"50\% \$" in words(figure)


@pytest.mark.parametrize("kind", FIGURES)
def test_names_are_literal(kind, monkeypatch):
    figure = getattr(case("odd_names"), f"plot_{kind}")()
    rendered, draw_text = [], RendererAgg.draw_text

    def record(renderer, gc, x, y, text, prop, angle, ismath=False, mtext=None):
        rendered.append((text, bool(ismath)))
        draw_text(renderer, gc, x, y, text, prop, angle, ismath, mtext)

    monkeypatch.setattr(RendererAgg, "draw_text", record)
    figure.canvas.draw()
    assert set(rendered) >= {(name, False) for name in ODD_NAMES}
    assert all("mathdefault" in text for text, is_math in rendered if is_math)
    assert not any(r"\$" in text for text, _ in rendered)


@pytest.mark.parametrize("kind", FIGURES)
def test_function_and_method_are_one(example, kind):
    function, method = getattr(bff, f"plot_{kind}"), getattr(example, f"plot_{kind}")
    assert method.__func__ is function
    assert "names" in inspect.signature(method).parameters
    figure = function(example, names="charge C1")
    assert isinstance(figure, Figure)
    assert [plt.figure(number) for number in plt.get_fignums()] == [figure]
    assert words(pickle.loads(pickle.dumps(figure))) == words(figure)


@pytest.mark.parametrize("kind", FIGURES)
def test_an_error_names_its_cause_and_leaves_no_figure(example, kind):
    function = getattr(bff, f"plot_{kind}")
    with pytest.raises(KeyError, match="Did you mean 'sigma O'"):
        function(example, names=["sigma 0"])
    with pytest.raises(ValueError, match="got 0"):
        function(example, names=[])
    with pytest.raises(TypeError, match=r"Results\.load"):
        function(EXAMPLE)
    with pytest.raises(ValueError, match="names="):
        function(run_of(ar1(5, 2, 500, 0)))
    assert not plt.get_fignums()


@pytest.mark.parametrize("style", ["default", "ggplot", {"xtick.minor.visible": True}], ids=str)
def test_lean_axes_draw_what_matplotlibs_own_do(style, monkeypatch):
    def pixels():
        with plt.style.context(style):
            figures = every_figure(case("stuck")).values()
        return [figure.canvas.print_to_buffer()[0] for figure in figures]

    lean = pixels()
    for module in (canvas, corner_layout):
        monkeypatch.setattr(module, "Panel", plt.Axes)
    assert [a == b for a, b in zip(lean, pixels(), strict=True)] == [True] * 4


@pytest.mark.parametrize("kind", FIGURES)
def test_own_labels_and_a_suptitle_find_room(example, kind):
    metadata = {"charge C1": {"xlabel": r"$q_1^\mathrm{methyl}$"}}
    figure = getattr(example, f"plot_{kind}")(names=example.names[:3], plot_metadata=metadata)
    size = figure.axes[0].bbox.size
    figure.suptitle("A rather long heading for this figure,\non two lines")
    figure.tight_layout()
    assert any(text.startswith(metadata["charge C1"]["xlabel"]) for text in words(figure))
    assert not any("charge C1" in text for text in words(figure))
    assert figure.axes[0].bbox.size == pytest.approx(size)
    assert not faults(figure)


def test_pdfs_stay_small_and_vector_at_a_million_steps():
    chain = np.random.default_rng(0).standard_normal((1_000_000, 2, 3), dtype=np.float32)
    for results in (run_of(chain), case("twelve")):
        for kind, figure in every_figure(results).items():
            stream = io.BytesIO()
            figure.savefig(stream, format="pdf")
            assert stream.tell() < 500_000, kind
            assert b"/Subtype /Image" not in stream.getvalue()


def test_tick_labels_are_their_values():
    for figure in every_figure(case("scales")).values():
        drawn_texts(figure)
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            texts = [text.get_text() for text in axis.get_majorticklabels()]
            shown = [float(text.replace("−", "-").replace(",", "")) for text in texts]
            assert shown == list(axis.get_majorticklocs())
            assert len(shown) != 1


def test_results_loads_without_matplotlib_and_plots_without_a_display():
    script = f"""
import os, sys
os.environ.pop("MPLBACKEND"), os.environ.pop("DISPLAY", None)
from bffresults import Results
results = Results.load({str(EXAMPLE)!r})
results.summary(), results.qoi_influence()
assert "matplotlib" not in sys.modules
results.plot_corner(names=["sigma O", "charge C1"]).canvas.draw()
"""
    # With -W, pyparsing turns on warnings of its own, which matplotlib 3.8 sets off.
    filters = ["-W", "error", "-W", "ignore:warn_name_set_on_empty_Forward"]
    subprocess.run([sys.executable, *filters, "-c", script], check=True)
