"""Least squares: residuals, χ², the fit and its quality."""
