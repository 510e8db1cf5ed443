"""The functions by which a pickle in PyTorch's format makes tensors, and the names that it knows them by.

A storage is a vector here. Each function checks its arguments, because they come from the file.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from minigrad import _C, nn, ops
from minigrad._meta import MetaTensor
from minigrad._tensor import Tensor
from minigrad._types import DTYPES, Size, device, dtype
from minigrad.ops.unsigned import UnsignedDtype, UnsignedTensor, uint16, uint32
from minigrad.sparse.compressed import sparse_compressed_tensor
from minigrad.sparse.tensor import sparse_coo_tensor

MAX_DEPTH = 100  # of a saved object, in either format

Place: TypeAlias = Callable[[Tensor, str], Tensor]  # moves a tensor, given the device that it was saved on

STORAGE_NAMES = {
    "bool": "BoolStorage", "uint8": "ByteStorage", "int8": "CharStorage", "int16": "ShortStorage",
    "int32": "IntStorage", "int64": "LongStorage", "float16": "HalfStorage", "bfloat16": "BFloat16Storage",
    "float32": "FloatStorage", "float64": "DoubleStorage", "complex64": "ComplexFloatStorage",
    "complex128": "ComplexDoubleStorage",
}  # fmt: skip


def view(storage: Tensor, offset: int, size: tuple[int, ...], stride: tuple[int, ...]) -> Tensor:
    """A leaf on the storage."""
    if type(storage) is MetaTensor:
        return meta(storage.dtype, size, stride, False)
    if type(storage) is not Tensor:
        raise ValueError("a tensor has an impossible storage")
    _check_layout(offset, size, stride)
    return _C.TensorBase.__new__(Tensor, storage.as_strided(size, stride, storage.storage_offset() + offset))


def meta(kind: dtype, size: tuple[int, ...], stride: tuple[int, ...], requires_grad: bool) -> Tensor:
    """A leaf on the meta device, which keeps no strides."""
    _check_layout(0, size, stride)
    return ops.empty(size, dtype=kind, device="meta").requires_grad_(bool(requires_grad))


def _check_layout(offset: int, size: tuple[int, ...], stride: tuple[int, ...]) -> None:
    if any(type(n) is not int or n < 0 for n in (offset, *size[:9], *stride[:9])):
        raise ValueError("a tensor has an impossible shape or strides")
    if len(size) > 8:
        raise NotImplementedError(f"minigrad cannot hold its tensor of {len(size)} dimensions")


def tensor(storage: Any, offset: Any, size: Any, stride: Any, requires_grad: Any, hooks: Any, flags: Any = None) -> Any:
    """The same, with `requires_grad`. PyTorch may have left a conjugation or a negation to be done."""
    x = view(storage, offset, size, stride)
    flags = None if x.is_meta else flags
    if flags and x.numel() > len(storage):
        raise NotImplementedError("it holds an expanded tensor whose conjugation is pending; save its resolve_conj()")
    for flag, apply in [("conj", "conj"), ("neg", "neg")] if flags else ():
        x = getattr(x, apply)() if flags.get(flag) else x
    return x.requires_grad_(bool(requires_grad))


def parameter(data: Tensor, requires_grad: bool, hooks: object, state: Any = None) -> Tensor:
    """A parameter on the data, with attributes."""
    return with_attributes(nn.Parameter(data, bool(requires_grad)), state)


def subclass(rebuild: Callable[..., Tensor], cls: type[Tensor], arguments: tuple[Any, ...], state: Any) -> Tensor:
    """A tensor of another class, or with attributes."""
    if rebuild not in (view, tensor, meta) or type(arguments) is not tuple or not issubclass(cls, Tensor):
        raise ValueError("a tensor has an impossible class")
    x = rebuild(*arguments)
    if cls is not Tensor:
        kind: Any = cls
        kind = MetaTensor._class_with(kind) if x.is_meta else kind
        x = _C.TensorBase.__new__(kind, x).requires_grad_(x.requires_grad)
    return with_attributes(x, state)


def sparse(layout: str, data: tuple[Any, ...]) -> Tensor:
    """A sparse tensor from its indices, values and shape."""
    if layout not in ("torch.sparse_coo", "torch.sparse_csr", "torch.sparse_csc"):
        raise NotImplementedError("it holds a sparse tensor in a layout of blocks; save its to_sparse_coo()")
    is_compressed = layout != "torch.sparse_coo"
    *indices, values, size = data[: 3 + is_compressed]
    if isinstance(values, MetaTensor):
        raise NotImplementedError("it holds a sparse tensor, which cannot go to the meta device")
    if not isinstance(size, tuple) or any(
        type(x) is not Tensor or x.numel() > len(_C.whole_storage(x)) for x in (*indices, values)
    ):
        raise ValueError("a sparse tensor has impossible parts")
    if is_compressed:
        return sparse_compressed_tensor(indices[0], indices[1], values, size, layout=layout.removeprefix("torch."))
    x = sparse_coo_tensor(indices[0], values, size)
    return x.coalesce() if any(data[3:4]) else x


def unsigned(storage: Any, offset: Any, size: Any, stride: Any, requires_grad: Any, hooks: Any, kind: Any) -> Tensor:
    """A tensor of uint16 or uint32. Like all of PyTorch's newer dtypes, these have no class of storage."""
    if type(storage) is not Tensor or not isinstance(kind, UnsignedDtype):
        raise NotImplementedError("its tensor of uint16 or uint32 is damaged, or cannot go to the meta device")
    return UnsignedTensor(view(storage.view(DTYPES[kind.name.removeprefix("u")]), offset, size, stride))


def layout_named(name: str) -> str:
    """What `sparse` takes."""
    return name


def with_attributes(x: Tensor, state: Any) -> Tensor:
    """Gives the tensor what `__getstate__` took from it."""
    if state and hasattr(x, "__setstate__"):
        x.__setstate__(state)
    elif state:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        if any(callable(getattr(Tensor, name, None)) for name in (attributes or {}).keys()):  # noqa: SIM118
            raise ValueError("a tensor has an attribute in the place of a method")
        vars(x).update(attributes or {})
        for name, value in slots.items():
            if name not in getattr(type(x), "__slots__", ()):
                raise ValueError("a tensor has an impossible attribute")
            setattr(x, name, value)
    return x


# Where two names mean one thing, `save` writes the later.
BY_PYTORCHS_NAME: dict[str, Any] = {
    "torch._utils._rebuild_tensor": view,
    "torch._utils._rebuild_tensor_v2": tensor,
    "torch._utils._rebuild_tensor_v3": unsigned,
    "torch._utils._rebuild_meta_tensor_no_storage": meta,
    "torch._utils._rebuild_parameter": parameter,
    "torch._utils._rebuild_parameter_with_state": parameter,
    "torch._utils._rebuild_sparse_tensor": sparse,
    "torch._tensor._rebuild_from_type": subclass,
    "torch._tensor._rebuild_from_type_v2": subclass,
    "torch.serialization._get_layout": layout_named,
    "torch.Tensor": Tensor,
    "torch.nn.parameter.Parameter": nn.Parameter,
    "torch.Size": Size,
    "torch.device": device,
    "torch.torch_version.TorchVersion": str,
    "torch.uint16": uint16,
    "torch.uint32": uint32,
    **{f"torch.{name}": kind for name, kind in DTYPES.items()},
}

# A storage's class says only what its dtype is.
STORAGE_DTYPES: dict[str, dtype] = {
    f"{module}.{STORAGE_NAMES[name]}": kind for name, kind in DTYPES.items() for module in ("torch", "torch.cuda")
} | {"torch.storage.UntypedStorage": DTYPES["uint8"]}

# How the names of the dtypes that minigrad lacks begin.
LACKING_DTYPES = "torch.bits", "torch.complex32", "torch.float4", "torch.float8", "torch.uint64"
