"""What `minigrad run` changes in the core classes, for code that looks at the classes themselves."""

from minigrad._tensor import Tensor
from minigrad.nn.modules.tree import give_modules_getattr
from minigrad.nn.parameter import Parameter


def speak_as(library: str) -> None:
    """Packages that serve several libraries, such as opt_einsum, tell them apart by `type(x).__module__`."""
    Tensor.__module__ = "torch" if library == "torch" else "minigrad._tensor"
    Parameter.__module__ = f"{library}.nn.parameter"
    if library == "torch":
        give_modules_getattr()
