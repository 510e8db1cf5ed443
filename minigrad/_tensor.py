"""The Tensor class. Its primitive ops come from the extension's TensorBase, and its composed ones from ops/."""

from __future__ import annotations

import builtins
import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import minigrad
from minigrad import _C, _printing, _types
from minigrad.ops import (
    conversion,
    copying,
    creation,
    diagonals,
    exchange,
    indexing,
    pointwise,
    products,
    reductions,
    sampling,
    searching,
    shapes,
    solving,
    statistics,
)
from minigrad.ops.arguments import DeviceLike, strided


def _cast_method(name: str) -> Callable[[Tensor], Tensor]:
    dtype = _types.DTYPES[name]

    def cast(self: Tensor) -> Tensor:
        return _C.cast(self, dtype)

    cast.__doc__ = f"The tensor as {name}; itself if it already is."
    return cast


def _in_place_method(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def write(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return self.copy_(function(self, *args, **kwargs))

    write.__doc__ = f"`{function.__name__}`, in place."
    return write


def _only_element(tensor: Tensor) -> Any:
    if tensor.numel() != 1:
        raise ValueError(f"only one element can be converted to a Python number, but got shape {list(tensor.shape)}")
    return tensor.item()


class Tensor(_C.TensorBase):
    """An array of numbers that can record the ops applied to it, and so find gradients.

    `minigrad.tensor(data)` is the usual way to make one. `Tensor(data)` converts to the default dtype, and
    `Tensor(2, 3)` is `empty(2, 3)`.
    """

    def __new__(cls, *args: Any, device: DeviceLike = None) -> Self:
        is_tensor = len(args) == 1 and isinstance(args[0], Tensor)
        data = args[0] if is_tensor else creation.from_data_or_shape(args, _C.get_default_dtype(), device)
        if is_tensor and cls is Tensor:  # an alias, which keeps the history
            return data.to(device)[...]  # type: ignore[return-value]
        return _C.TensorBase.__new__(cls, data.to(device))

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
        inputs: Tensor | Sequence[Tensor] | None = None,
    ) -> None:
        """Adds this tensor's gradient to the `.grad` of each leaf that it depends on, or of `inputs` alone.

        A tensor with several elements needs `gradient`, the weight of each. `retain_graph` allows another pass, and
        `create_graph` records this one so that its results can be differentiated.
        """
        if inputs is not None:
            minigrad.autograd.backward(self, gradient, retain_graph, create_graph, inputs=inputs)
            return
        retains = create_graph if retain_graph is None else retain_graph
        _C.run_backward((self,), (gradient,), retains, create_graph, (), True)

    # Python's protocols

    __repr__ = _printing.describe

    def __float__(self) -> builtins.float:
        return builtins.float(_only_element(self))

    def __int__(self) -> builtins.int:
        return builtins.int(_only_element(self))

    def __index__(self) -> builtins.int:
        if self.numel() != 1 or self.is_floating_point():
            raise TypeError(f"only one integer can be an index, but got {self.dtype} of shape {list(self.shape)}")
        return builtins.int(self.item())

    def __format__(self, format_spec: str) -> str:
        return object.__format__(self, format_spec) if self.ndim else format(self.item(), format_spec)

    def __iter__(self) -> Iterator[Tensor]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d tensor")
        return iter(self.unbind(0))

    def __delitem__(self, key: object) -> None:
        raise TypeError("a tensor does not support deleting items")

    def __reversed__(self) -> Iterator[Tensor]:
        return self.flip(0)  # type: ignore[return-value]  # a tensor, as in PyTorch

    def __contains__(self, element: Tensor | builtins.float) -> builtins.bool:
        return builtins.bool(self.eq(element).any())

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return copying.view_of, copying.parts_of(self), vars(self) or None

    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> Self:
        if not self.is_leaf:
            raise RuntimeError("deepcopy: only a leaf tensor can be copied, as its history cannot; detach() it first")
        result = memo[id(self)] = copying.view_of(*copy.deepcopy(copying.parts_of(self), memo))
        if self.grad is not None:
            result.grad = self.grad.detach().clone()
        vars(result).update(copy.deepcopy(vars(self), memo))
        return result

    # NumPy and DLPack

    __array_priority__ = 1000  # makes `numpy.float32(2) * tensor` the tensor's business
    __array__ = exchange.as_array
    __array_wrap__ = exchange.wrap_array
    __dlpack__ = exchange.to_dlpack
    __dlpack_device__ = exchange.dlpack_device
    numpy = exchange.numpy

    # Dtypes and devices

    layout = strided
    is_sparse = False

    @property
    def is_cuda(self) -> builtins.bool:
        """Whether the tensor is on a GPU."""
        return self.device.type == "cuda"

    def get_device(self) -> builtins.int:
        """The number of the tensor's GPU, or -1 on the CPU."""
        return 0 if self.is_cuda else -1

    def is_complex(self) -> builtins.bool:
        """False: minigrad has no complex dtypes."""
        return False

    def cpu(self) -> Tensor:
        """The tensor on the CPU; itself if it already is."""
        return _C.move_to(self, _types.DEVICES[0])

    def cuda(self, device: DeviceLike = None, non_blocking: builtins.bool = False) -> Tensor:
        """The tensor on a GPU."""
        return self.to("cuda" if device is None else device)

    def pin_memory(self) -> Self:
        """The tensor itself: pinning only speeds up copies to a GPU."""
        return self

    def type_as(self, other: Tensor) -> Tensor:
        """The tensor with the dtype and device of `other`."""
        return self.to(other)

    def element_size(self) -> builtins.int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> builtins.int:
        """The bytes in all elements."""
        return self.numel() * self.dtype.itemsize

    to = conversion.to
    type = conversion.type
    bool = _cast_method("bool")
    byte = _cast_method("uint8")
    int = _cast_method("int32")
    long = _cast_method("int64")
    float = _cast_method("float32")
    double = _cast_method("float64")

    # New tensors with this one's dtype and device

    def new(self, *args: Any) -> Tensor:
        """`Tensor(*args)`, with this tensor's dtype and device."""
        return creation.from_data_or_shape(args, self.dtype, self.device)

    new_tensor = creation.new_tensor

    # Shapes

    @property
    def T(self) -> Tensor:
        """A view with the dimensions reversed."""
        return self.t() if self.ndim == 2 else self.permute(list(reversed(range(self.ndim))))

    @property
    def mT(self) -> Tensor:
        """A view with the last two dimensions swapped."""
        if self.ndim == 1:
            raise RuntimeError(f"mT: expected a matrix or a batch of them, but got shape {list(self.shape)}")
        return self.transpose(-2, -1) if self.ndim else self

    def view_as(self, other: Tensor) -> Tensor:
        """`view` with the shape of `other`."""
        return self.view(other.shape)

    def reshape_as(self, other: Tensor) -> Tensor:
        """`reshape` to the shape of `other`."""
        return self.reshape(other.shape)

    def expand_as(self, other: Tensor) -> Tensor:
        """`expand` to the shape of `other`."""
        return self.expand(other.shape)

    def _become(self, name: str, data: Tensor) -> Self:
        if self.requires_grad:
            raise RuntimeError(f"{name}_: the tensor requires grad; use the form that returns a new tensor instead")
        self.data = data
        return self

    def transpose_(self, dim0: builtins.int, dim1: builtins.int) -> Self:
        """`transpose`, in place, for a tensor that does not require grad."""
        return self._become("transpose", self.transpose(dim0, dim1))

    def t_(self) -> Self:
        """`t`, in place, for a tensor that does not require grad."""
        return self._become("t", self.t())

    def resize_(self, *size: Any) -> Self:
        """Gives a contiguous tensor any shape. It keeps its first elements; added ones hold arbitrary values."""
        resized = self.new_empty(*size)
        if resized.shape == self.shape:
            return self
        if not self.is_contiguous():
            raise RuntimeError("resize_: minigrad resizes only contiguous tensors; call contiguous() first")
        if resized.numel() <= self.numel():
            return self._become("resize", self.view(-1)[: resized.numel()].view_as(resized))
        resized.view(-1)[: self.numel()] = self.detach().view(-1)
        return self._become("resize", resized)

    def resize_as_(self, the_template: Tensor) -> Self:
        """`resize_` to the shape of another tensor."""
        return self.resize_(the_template.shape)

    def where(self, condition: Tensor, other: Tensor | builtins.float) -> Tensor:
        """This tensor where the condition holds, and `other` elsewhere."""
        return _C.where(condition, self, other)

    # Functions that are also methods

    chunk = shapes.chunk
    fliplr = shapes.fliplr
    flipud = shapes.flipud
    movedim = shapes.movedim
    ravel = shapes.ravel
    repeat = shapes.repeat
    repeat_interleave = shapes.repeat_interleave
    roll = shapes.roll
    rot90 = shapes.rot90
    swapaxes = shapes.swapaxes
    tensor_split = shapes.tensor_split
    tile = shapes.tile
    unflatten = shapes.unflatten

    diag = diagonals.diag
    diag_embed = diagonals.diag_embed
    fill_diagonal_ = diagonals.fill_diagonal_
    trace = diagonals.trace

    baddbmm = products.baddbmm
    cross = products.cross
    outer = products.outer

    det = solving.det
    inverse = solving.inverse
    logdet = solving.logdet
    slogdet = solving.slogdet

    allclose = pointwise.allclose
    asinh = pointwise.asinh
    atanh = pointwise.atanh
    deg2rad = pointwise.deg2rad
    equal = pointwise.equal
    erfinv = pointwise.erfinv
    exp2 = pointwise.exp2
    fmod = pointwise.fmod
    frac = pointwise.frac
    hypot = pointwise.hypot
    isclose = pointwise.isclose
    logaddexp = pointwise.logaddexp
    logical_xor = pointwise.logical_xor
    logit = pointwise.logit
    rad2deg = pointwise.rad2deg
    xlogy = pointwise.xlogy

    all = reductions.all
    any = reductions.any
    count_nonzero = reductions.count_nonzero
    cumprod = reductions.cumprod
    diff = reductions.diff
    dist = reductions.dist
    logsumexp = reductions.logsumexp
    max = reductions.max
    min = reductions.min
    nanmean = reductions.nanmean
    nansum = reductions.nansum
    norm = reductions.norm
    renorm = reductions.renorm

    bincount = statistics.bincount
    kthvalue = statistics.kthvalue
    median = statistics.median
    mode = statistics.mode
    quantile = statistics.quantile

    masked_scatter = indexing.masked_scatter
    scatter_reduce = indexing.scatter_reduce
    take = indexing.take
    take_along_dim = indexing.take_along_dim

    argwhere = searching.argwhere
    nonzero = searching.nonzero
    sort = searching.sort
    topk = searching.topk
    unique = searching.unique
    unique_consecutive = searching.unique_consecutive

    bernoulli = sampling.bernoulli
    exponential_ = sampling.exponential_

    erfinv_ = _in_place_method(erfinv)
    masked_scatter_ = _in_place_method(masked_scatter)
    scatter_reduce_ = _in_place_method(scatter_reduce)
    tril_ = _in_place_method(_C.tril)
    triu_ = _in_place_method(_C.triu)

    # Other spellings

    moveaxis = movedim
    ndimension = _C.TensorBase.dim
    nelement = _C.TensorBase.numel
    multiply = _C.TensorBase.mul
    divide = true_divide = _C.TensorBase.div
    subtract = _C.TensorBase.sub


_C.set_tensor_class(Tensor)


def _rebuild(cls: type[Tensor], array: Any, device: str, requires_grad: bool) -> Tensor:
    """Unpickles a tensor that version 0.1 pickled."""
    return _C.TensorBase.__new__(cls, copying.memory_of(array, device).elements).requires_grad_(requires_grad)
