"""The choices of figure files, which the command line needs without importing matplotlib."""

FIGURES = ("marginals", "qoi_marginals", "corner", "trace", "rank")
FORMATS = ("png", "pdf", "svg")
DEFAULT_FORMATS = FORMATS[:2]
DPI = 300
