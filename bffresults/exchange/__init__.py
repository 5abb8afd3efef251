"""Runs of other programs as the arguments of `Results`, and back."""
