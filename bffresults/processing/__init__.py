"""The work after a run: trim, join, derive and compare."""
