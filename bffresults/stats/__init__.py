"""Tensors in, tensors out. Nothing here knows names or files."""
