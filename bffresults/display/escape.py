"""Keep users' text literal in each output format."""

import re
import unicodedata

# The classes that keep MathJax 2 and 3 from reading a $ in a notebook as mathematics.
NO_MATH = "tex2jax_ignore mathjax_ignore"

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "\N{MINUS SIGN}": "$-$",
    **dict(
        zip(
            "≥≤≈∞∂′",
            [r"$\geq$", r"$\leq$", r"$\approx$", r"$\infty$", r"$\partial$", "$'$"],
            strict=True,
        )
    ),
    "\N{ANGSTROM SIGN}": r"\AA{}",
    "\N{GREEK SMALL LETTER FINAL SIGMA}": r"$\varsigma$",
    "\N{GREEK SMALL LETTER OMICRON}": "o",
    "\N{SUPERSCRIPT MINUS}": "$^-$",
    "\N{SUPERSCRIPT PLUS SIGN}": "$^+$",
    **{character: f"$^{digit}$" for digit, character in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    **{character: f"$_{digit}$" for digit, character in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    # pdfLaTeX has Greek letters only in mathematics, and none that look like Latin ones.
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True)),
}
for _letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ":
    _name = unicodedata.name(_letter).split()[-1].replace("LAMDA", "LAMBDA")
    _LATEX[_letter] = f"$\\{_name.title() if _letter.isupper() else _name.lower()}$"


def one_line(text: str) -> str:
    """Line breaks and terminal controls as visible escapes."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def latex(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in one_line(text))
    # After \\ or a rule, a leading [ or * would be read as an argument; -- would be a dash.
    return re.sub(r"^(?=[\[*])|(?<=-)(?=-)", "{}", escaped)


def markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$~&])", r"\\\1", one_line(text))


def spreadsheet(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
