"""minigrad: a small, fast autodiff engine with PyTorch's interface."""

# ruff: noqa: F401
from importlib import import_module as _import_module
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from minigrad import _C, compat
from minigrad import autograd as autograd
from minigrad import cuda as cuda
from minigrad import linalg as linalg
from minigrad import random as random
from minigrad import return_types as return_types
from minigrad import sparse as sparse
from minigrad._missing import missing_name as _missing_name
from minigrad._types import OutOfMemoryError as OutOfMemoryError
from minigrad.amp import GradScaler as GradScaler
from minigrad.autograd.grad_mode import enable_grad as enable_grad
from minigrad.autograd.grad_mode import inference_mode as inference_mode
from minigrad.autograd.grad_mode import is_inference_mode_enabled as is_inference_mode_enabled
from minigrad.autograd.grad_mode import no_grad as no_grad
from minigrad.autograd.grad_mode import set_grad_enabled as set_grad_enabled
from minigrad.compat import members as _members
from minigrad.compat.jit import compile as compile
from minigrad.distances import cdist as cdist
from minigrad.sparse.compressed import sparse_compressed_tensor as sparse_compressed_tensor
from minigrad.sparse.compressed import sparse_csc as sparse_csc
from minigrad.sparse.compressed import sparse_csc_tensor as sparse_csc_tensor
from minigrad.sparse.compressed import sparse_csr as sparse_csr
from minigrad.sparse.compressed import sparse_csr_tensor as sparse_csr_tensor
from minigrad.sparse.products import spmm as spmm
from minigrad.sparse.tensor import sparse_coo as sparse_coo
from minigrad.sparse.tensor import sparse_coo_tensor as sparse_coo_tensor

__version__ = "0.2.0"

# These are star imports, in a form that editors skip: some ignore `__all__`. They read the generated __init__.pyi.
for _module in map(_import_module, ["minigrad.ops", "minigrad.amp.autocast_mode", "minigrad.linalg.classic"]):
    globals().update({name: getattr(_module, name) for name in _module.__all__})

_LAZY_MODULES = (
    *compat.NAMES, "cli", "distributions", "experiments", "fft", "func", "hub", "models", "multiprocessing",
    "nn", "optim", "overrides", "quasirandom", "replaying", "run", "serialization", "special", "study", "testing",
    "training", "utils", "vision",
)  # fmt: skip
_LAZY_FUNCTIONS = {"replay": "replaying", "load": "serialization", "save": "serialization", "vmap": "func"}
_LAZY_FUNCTIONS |= dict.fromkeys(["stft", "istft"], "fft.short_time")
_LAZY_FUNCTIONS |= {"conv1d": "_C", "conv2d": "_C", "cosine_similarity": "nn.functional"}


def _assert(condition: object, message: str) -> None:
    """The `assert` statement as a function, as torchvision's models write it."""
    if not condition:
        raise AssertionError(message)


def __getattr__(name: str) -> object:
    """Imports the larger and the rarely used modules on first use."""
    if name in _LAZY_FUNCTIONS:
        return getattr(_import_module(f"{__name__}.{_LAZY_FUNCTIONS[name]}"), name)
    if name == "__all__":  # for a star import
        return [*(public for public in globals() if public[0] != "_"), "nn", "optim", *_LAZY_FUNCTIONS]
    return _missing_name(__name__, lazy=_LAZY_MODULES)(name)


def __dir__() -> list[str]:
    return list({*globals(), *_LAZY_MODULES, *_LAZY_FUNCTIONS})
