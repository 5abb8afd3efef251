"""The choices and defaults of a draw, which the command line needs without importing torch."""

DISTRIBUTIONS = ("representative", "normal", "kde", "uniform", "empirical")
DISTRIBUTION = DISTRIBUTIONS[0]
COUNT = 10
CONFIDENCE = 0.9
MAX_DECIMALS = 12
