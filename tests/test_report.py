"""The HTML report, the figure files, and the choice of parameters for both."""

import base64
import io
import shutil
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image

import bffresults as bff
from bffresults.plots.options import FIGURES
from bffresults.plots.selection import Selection
from tests.helpers import EXAMPLE, ar1, constraint, run_of
from tests.plots.cases import CASES


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts += filter(None, [data.strip()])

    def values(self, tag, key):
        return [found[key] for name, found in self.tags if name == tag and key in found]


@pytest.fixture
def report(tmp_path):
    def write(results, **options):
        results.write_report(tmp_path / "report.html", **options)
        return Page(tmp_path / "report.html")

    return write


def test_the_report_holds_everything_in_order_and_loads_nothing(example, report):
    page = report(example)
    assert page.values("section", "id") == [
        "verdict",
        "summary",
        "diagnostics",
        "influence",
        "figures",
        "settings",
    ]
    tables = (example.summary(), example.diagnostics(["charge C2"]), example.qoi_influence())
    plain = " ".join(page.texts).replace(" [e]", "").replace(" [nm]", "")
    assert all(" ".join(row.split()) in plain for table in tables for row in str(table).split("\n"))
    assert "sigma O [nm]" in page.texts
    assert {"Converged.", "mcmc › thin", "-0.9 to 0.2", "normal(-0.35, 0.22)"} <= set(page.texts)
    assert "charge C1 + charge C2 + 3 × charge H1 H2 H3 + 2 × charge O1 O2 = -1" in page.texts
    sources = page.values("img", "src")
    assert len(sources) == len(FIGURES)
    for source in sources:
        Image.open(
            io.BytesIO(base64.b64decode(source.removeprefix("data:image/png;base64,")))
        ).load()
    assert all(link.startswith("#") for link in page.values("a", "href"))
    assert not {tag for tag, _ in page.tags} & {"script", "link", "iframe", "object"}
    assert not any(word in text for text in page.texts for word in ("url(", "@import", "http"))
    assert not plt.get_fignums()


def test_users_text_stays_text(report, rng):
    odd = '<script>{{ 7 * 7 }} "α" &amp;'
    specs = {
        "bounds": {odd: (-9, 9), "<i>": (-9, 9)},
        "charge_constraints": [constraint("<i>", {odd: 1, "<i>": 1}, selection="<u>")],
    }
    chain = rng.normal(size=(100, 4, 1)) + np.linspace(0, 3, 100)[:, None, None]
    likelihoods = {"<b>": -(chain.ravel() ** 2)}
    results = run_of(
        chain, specs, qoi={"<b>": {"<s>": 1}}, qoi_log_likelihood=likelihoods, info={odd: odd}
    )
    page = report(results, title=odd)
    assert not {tag for tag, _ in page.tags} & {"script", "i", "b", "u", "s"}
    assert page.texts.count(odd) >= 6
    assert results.check().problems[0] in page.texts


@pytest.mark.parametrize("name", ["degenerate", "one_step", "stuck"])
def test_a_bad_run_gets_a_report(name, report):
    results = CASES[name]()
    page = report(results)
    assert results.check().headline in page.texts
    assert len(page.values("img", "src")) >= 3
    assert ("Walkers" in page.texts) == (name == "stuck")


def test_too_few_likelihoods_cost_only_their_section(report):
    page = report(run_of(ar1(50, 4, 1, 0), qoi_index=[1, 2], qoi_log_likelihood={"q": [0, 1]}))
    assert any("this run has 2" in text for text in page.texts)


def test_of_hundreds_of_parameters_those_that_matter_are_plotted(report, tmp_path):
    chain = ar1(400, 4, 300, 0)
    chain[:, 0, 211] += 3
    chain[..., 17] /= 100
    chain[..., 250] = chain[..., 251] + 0.1 * chain[..., 250]
    results = run_of(chain, prior=[bff.Prior("normal", 0, 3)] * 300)
    selection = Selection.of(results, None)
    assert {"theta_211", "theta_17"} <= set(selection.names)
    assert {"theta_250", "theta_251"} <= set(selection.corner)
    text = " ".join(report(results).texts)
    assert "24 of 300 parameters: those that the verdict names" in text
    assert "8 of 300 parameters" in text
    assert "theta_299" in text
    with pytest.warns(bff.BffResultsWarning, match="24 of 300"):
        results.write_figures(tmp_path, figures="rank", formats="svg")


def test_a_report_never_replaces_a_run(example, tmp_path):
    run = shutil.copy(EXAMPLE, tmp_path)
    for path in (run, tmp_path / "report.pdf"):
        with pytest.raises(ValueError, match=r"does not end in \.html"):
            example.write_report(path)
    assert bff.Results.load(run).names == example.names


def test_figure_files(example, tmp_path):
    paths = example.write_figures(tmp_path / "new", names=["sigma O"], dpi=50)
    assert [path.name for path in paths] == [
        f"{k}.{form}" for k in FIGURES for form in ("png", "pdf")
    ]
    assert Image.open(io.BytesIO(paths[0].read_bytes())).info["dpi"] == pytest.approx(
        (50, 50), abs=0.1
    )
    assert paths[1].read_bytes().startswith(b"%PDF")
    assert b"/Type3" not in paths[1].read_bytes()
    assert not plt.get_fignums()
    for options, message in (
        ({"formats": ["jpg"]}, "png, pdf and svg"),
        ({"figures": ["pairs"]}, "corner"),
    ):
        with pytest.raises(ValueError, match=message):
            example.write_figures(tmp_path, **options)
    with pytest.raises(ValueError, match="Expected a folder"):
        example.write_figures(tmp_path / "corner.pdf")
