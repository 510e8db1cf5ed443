"""Switches for matrix products on a GPU, which have no effect."""

from types import SimpleNamespace

matmul = SimpleNamespace(allow_tf32=False)
