"""The site builds, its links lead somewhere, and its reference describes all that is public."""

import html
import inspect
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

import bffresults as bff
from tests.helpers import ROOT


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for builder in ("html", "xml"):
        options = ["-q", "-W", "-b", builder, "-d", folder / "doctrees"]
        subprocess.run(
            [sys.executable, "-m", "sphinx", *options, ROOT / "docs", folder / builder], check=True
        )
    return folder


@pytest.fixture(scope="module")
def reference(site):
    """name → its signature and its description, as they are shown."""
    entries = {}
    for entry in ElementTree.parse(site / "xml" / "api.xml").iter("desc"):
        paragraphs = entry.iterfind("desc_content/paragraph")
        text = "".join(part for paragraph in paragraphs for part in paragraph.itertext())
        for signature in entry.iterfind("desc_signature"):
            entries[signature.get("fullname")] = signature, text
    return entries


@pytest.fixture(scope="module")
def instances(example):
    """Attributes that a constructor sets show only on an instance."""
    x = np.arange(5.0)
    return [
        example,
        example.specs,
        example.prior,
        example.prior[0],
        example.summary(),
        example.check(),
        bff.BffResultsWarning(),
        bff.ConvergenceMonitor(),
        bff.Problem.of("stuck", "A walker is stuck."),
        bff.fit(lambda x, slope: slope * x, x, x + np.cos(x), [1.0]),
        bff.uncertainty(lambda p: -p.square().sum(), torch.zeros(2)),
    ]


def test_the_reference_describes_every_public_name_and_member(reference, instances):
    classes = {name for name in bff.__all__ if inspect.isclass(getattr(bff, name))}
    assert {type(instance).__name__ for instance in instances} == classes
    public = set(bff.__all__)
    for instance in instances:
        ours = [cls for cls in type(instance).__mro__ if cls.__module__.startswith("bffresults")]
        members = [name for owner in (instance, *ours) for name in vars(owner) if name[0] != "_"]
        public |= {f"{type(instance).__name__}.{name}" for name in members}
    assert {name for name, (_, text) in reference.items() if text.strip()} == public


@pytest.mark.parametrize("name", bff.__all__)
def test_help_has_a_docstring(name):
    public = getattr(bff, name)
    # A dataclass without a docstring is given its signature as one.
    assert public.__doc__
    assert not public.__doc__.startswith(f"{name}(")
    members = vars(public) if inspect.isclass(public) else ()
    methods = [getattr(public, member) for member in members if member[0] != "_"]
    assert not [method for method in methods if callable(method) and not method.__doc__]


def test_signatures_are_those_that_a_user_calls(reference, instances):
    for instance in instances:
        for member in vars(type(instance)):
            if member[0] == "_" or not callable(method := getattr(instance, member)):
                continue
            signature, _ = reference[f"{type(instance).__name__}.{member}"]
            words = (item.find("desc_sig_name") for item in signature.iter("desc_parameter"))
            shown = [word.text for word in words if word is not None]
            taken = list(inspect.signature(method).parameters)
            if isinstance(instance, bff.FitResult) and member.startswith("plot_"):
                taken = taken[taken.index("sigma") + 1 :]
            assert shown == taken, member
    for name, (signature, _) in reference.items():
        assert not re.search(r"bffresults\.|\b_[a-z]|<", "".join(signature.itertext())), name


def test_links_lead_to_files_and_anchors_of_the_site(site):
    pages = {p.name: p.read_text(encoding="utf-8") for p in (site / "html").glob("*.html")}
    for name, page in pages.items():
        for link in re.findall(r'(?:href|src)="(?!https?:)([^"?]+)', page):
            file, _, anchor = html.unescape(link).partition("#")
            assert (site / "html" / (file or name)).is_file(), (name, link)
            assert not anchor or f'id="{anchor}"' in pages[file or name], (name, link)
            assert not file.endswith(".md"), f"{link} is a download instead of a page"
    assert re.search(r'href="_downloads/\w+/tour.ipynb"', pages["index.html"])
