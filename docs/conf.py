"""Sphinx's settings. ``scripts/docs`` builds the site."""

import posixpath
import re
import sys
from pathlib import Path

from sphinx.application import Sphinx

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

import bffresults  # noqa: E402

project = "bffresults"
release = bffresults.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_heading_anchors = 4

autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
add_module_names = False
python_use_unqualified_type_names = True
python_maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = False
html_copy_source = False

# Files at the top of the repository, and the pages that show them.
PAGES = {"README.md": "index", "CHANGELOG.md": "changelog"}
# Only the package builds these, so their constructors are of no use to a reader.
RETURNED = {"FitResult", "Problem", "Uncertainty", "Verdict"}


def insert_top_files(app: Sphinx, page: str, source: list[str]) -> None:
    """Replace the first line of a page, a link on the repository's page, with the file itself."""

    def from_docs(link: re.Match[str]) -> str:
        return posixpath.relpath(link[0], "docs")

    for name in (name for name in PAGES if PAGES[name] == page):
        app.env.note_dependency(str(ROOT / name))
        text = (ROOT / name).read_text(encoding="utf-8")
        rest = source[0].partition("\n")[2]
        source[0] = re.sub(r"(?<=\]\()(?!\w+:)[^)#]+", from_docs, text) + rest
    for name, shown in PAGES.items():
        source[0] = source[0].replace(f"](../{name}", f"]({shown}.md")


def is_also_function(what: str, name: str) -> bool:
    last = name.rpartition(".")[2]
    return what == "method" and last.startswith("plot_") and last in bffresults.__all__


def tidy_signature(
    app: Sphinx,
    what: str,
    name: str,
    obj: object,
    options: object,
    signature: str | None,
    returns: str | None,
) -> tuple[str, str] | None:
    if signature is None:
        return None
    if name.removeprefix("bffresults.") in RETURNED:
        return "", ""
    signature = re.sub(r"<function [^>]+>", "...", signature)
    signature = signature.replace("~numpy.random._generator.", "numpy.random.")
    signature = signature.replace("[[...], ", "[..., ")
    if is_also_function(what, name) and ".FitResult." in name:
        # A fit brings its own data and parameters.
        signature = "(" + signature[signature.index("*") :]
    return signature, returns or ""


def refer_to_function(
    app: Sphinx, what: str, name: str, obj: object, options: object, lines: list[str]
) -> None:
    """The function's docstring describes a first argument that the method does not have."""
    if is_also_function(what, name):
        function = name.rpartition(".")[2]
        lines[1:] = ["", f"The options are those of :func:`bffresults.{function}`.", ""]


def setup(app: Sphinx) -> None:
    app.connect("source-read", insert_top_files)
    app.connect("autodoc-process-signature", tidy_signature)
    app.connect("autodoc-process-docstring", refer_to_function)
