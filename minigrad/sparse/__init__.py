"""Sparse tensors under the names of `torch.sparse`. Their memory grows with their entries."""

from minigrad._missing import missing_name
from minigrad.sparse import dense_methods as dense_methods
from minigrad.sparse.arithmetic import log_softmax, softmax, sum
from minigrad.sparse.products import addmm, mm, sampled_addmm
from minigrad.sparse.tensor import DoubleTensor, FloatTensor, IntTensor, LongTensor

__all__ = [
    "DoubleTensor", "FloatTensor", "IntTensor", "LongTensor",
    "addmm", "log_softmax", "mm", "sampled_addmm", "softmax", "sum",
]  # fmt: skip
__getattr__ = missing_name(__name__, lazy=["gradients"])
