"""How much a small file may stand for. The limits are listed in docs/files.md."""

# Python's own limit on recursion is met at a few hundred levels, far from the reader.
MAX_DEPTH = 100
# Deflate shrinks nothing by more than 1,032 times.
MAX_PACKING = 1100
