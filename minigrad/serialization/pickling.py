"""Pickles an object as `torch.save` does: under PyTorch's names, with the tensors' elements set aside."""

from __future__ import annotations

import functools
import io
import math
import pickle
import sys
from collections import Counter, OrderedDict, defaultdict
from typing import Any, NamedTuple

from minigrad import _C, nn
from minigrad._meta import MetaTensor
from minigrad._tensor import Tensor
from minigrad._types import Size, device
from minigrad.compat.version import TorchVersion
from minigrad.ops.unsigned import UnsignedTensor
from minigrad.serialization import tensors
from minigrad.sparse.compressed import CompressedMatrix
from minigrad.sparse.tensor import SparseTensor

_BASES = (OrderedDict, Counter, dict, list, tuple, set, frozenset, str, bytes, int, float)  # a subclass before its base
_PICKLING_METHODS = "__reduce__", "__reduce_ex__", "__getnewargs__", "__getnewargs_ex__"
_USUAL_REDUCERS = Tensor.__reduce_ex__, nn.Parameter.__reduce_ex__, MetaTensor.__reduce_ex__


class _Name(NamedTuple):
    """One of PyTorch's functions, classes or dtypes. It is only written, so PyTorch need not be installed."""

    path: str

    def __call__(self) -> None:
        """Pickle insists that what it names as a function can be called."""


class _Block(NamedTuple):
    """All the memory under a tensor."""

    elements: Tensor


_NAMES = {id(thing): path for path, thing in tensors.BY_PYTORCHS_NAME.items() if thing is not str}
_PLAIN_PARAMETER = _Name("torch._utils._rebuild_parameter")


class Pickled(NamedTuple):
    """The pickle, the storages that it refers to by position, and the base of each subclass of plain data in it."""

    data: bytes
    storages: list[Tensor]
    bases: dict[str, str]


def pickled(obj: object, pickle_module: Any, protocol: int) -> Pickled:
    """Raises what pickle raises for an object that it cannot take."""
    base = pickle._Pickler if pickle_module is pickle else pickle_module.Pickler
    if not issubclass(base, pickle._Pickler):
        raise NotImplementedError("save: pickle_module must be pickle, or one that extends it as dill does")
    pickler = type("Pickler", (_Pickler, base), {})(file := io.BytesIO(), protocol)
    pickler.storages, pickler.bases, pickler.written_names = {}, {}, {}
    pickler.is_plain = pickle_module is pickle
    try:
        pickler.dump(obj)
    except RecursionError:
        raise ValueError("save: the object is nested too deeply to be pickled") from None
    return Pickled(file.getvalue(), [elements for _, elements in pickler.storages.values()], pickler.bases)


class _Pickler(pickle._Pickler):
    """The pickler that is written in Python, since the other can name only what it can import."""

    storages: dict[tuple[Any, ...], tuple[str, Tensor]]
    bases: dict[str, str]
    written_names: dict[str, _Name]
    is_plain: bool  # not dill, which can pickle a local class or a lambda
    write: Any
    memo: Any
    memoize: Any
    get: Any
    proto: int

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if type(obj) is Tensor and id(obj) not in self.memo and self.proto >= 2 and not obj.__getstate__():
            self._save_plain_tensor(obj)
        elif type(obj) is _Name or id(obj) in _NAMES:
            self._save_name(obj.path if type(obj) is _Name else _NAMES[id(obj)])
        elif type(obj) is TorchVersion:
            self.save(str(obj))
        elif type(obj) is list and self._is_run_of_numbers(obj):
            self.write(pickle.EMPTY_LIST)
            self.memoize(obj)
            self.write(pickle.dumps(obj, 2)[len(b"\x80\x02]q\x00") : -1])  # 30 times as fast, and it uses no memo
        else:
            super().save(obj, save_persistent_id)  # type: ignore[misc]

    def _save_plain_tensor(self, x: Tensor) -> None:
        """What `reducer_override` would lead to, in a third of the time, and without the parts' entries in the memo."""
        _, kind, key, saved_on, count = self.persistent_id(_Block(_C.whole_storage(x)))
        self._save_name(_NAMES[id(tensors.tensor)])
        self.write(pickle.MARK * 2 + _encoded("storage"))
        self._save_name(kind.path)
        self.write(b"".join(map(_encoded, (key, saved_on, count))) + pickle.TUPLE + pickle.BINPERSID)
        self.write(b"".join(map(_encoded, (x.storage_offset(), tuple(x.shape), x.stride(), x.requires_grad))))
        self._save_name("collections.OrderedDict")
        self.write(pickle.EMPTY_TUPLE + pickle.REDUCE + pickle.TUPLE + pickle.REDUCE)
        self.memoize(x)

    def _is_run_of_numbers(self, obj: list[Any]) -> bool:
        return len(obj) > 16 and self.proto >= 2 and id(obj) not in self.memo and {*map(type, obj)} <= {int, float}

    def _save_name(self, path: str) -> None:
        name = self.written_names.setdefault(path, _Name(path))
        if id(name) in self.memo:
            self.write(self.get(self.memo[id(name)][0]))
        else:
            module, _, attribute = path.rpartition(".")
            self.write(pickle.GLOBAL + f"{module}\n{attribute}\n".encode())
            self.memoize(name)

    def persistent_id(self, obj: Any) -> Any:
        if type(obj) is not _Block:
            return None
        x = obj.elements
        key, _ = self.storages.setdefault((x.data_ptr(), len(x), x.dtype, x.device), (str(len(self.storages)), x))
        return "storage", _Name(f"torch.{tensors.STORAGE_NAMES[x.dtype.name]}"), key, str(x.device), len(x)

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if isinstance(obj, Tensor) and (obj.is_sparse or kind.__reduce_ex__ in _USUAL_REDUCERS):
            return _reduce_tensor(obj)
        if kind is UnsignedTensor:
            return tensors.unsigned, (*_reduce_elements(obj.bits)[1], obj.dtype)
        if kind is Size:
            return Size, (tuple(obj),)
        if kind is device:
            return device, (obj.type,) if obj.index is None else (obj.type, obj.index)
        if kind is defaultdict and getattr(obj.default_factory, "__name__", "") == "<lambda>" and self.is_plain:
            return defaultdict, (), None, None, iter(obj.items())
        if kind not in _BASES and kind is not bool and isinstance(obj, _BASES):
            return self._reduce_subclass(obj)
        return NotImplemented

    def _reduce_subclass(self, obj: Any) -> Any:
        """Notes the base, which a safe load builds in place of a class that it may not import."""
        kind, base = type(obj), next(base for base in _BASES if isinstance(obj, base))
        is_named_tuple = base is tuple and hasattr(kind, "_fields")
        if is_named_tuple or all(getattr(kind, name, 0) == getattr(base, name, 0) for name in _PICKLING_METHODS):
            if self.is_plain and not _has_a_name(kind):
                return _as_base(obj, base)
            self.bases[f"{kind.__module__}.{kind.__qualname__}"] = "namedtuple" if is_named_tuple else base.__name__
        return NotImplemented


@functools.lru_cache(maxsize=1024, typed=True)
def _encoded(value: str | int | tuple[int, ...]) -> bytes:
    """The instructions that make it, with no use of the memo."""
    pickler = pickle.Pickler(file := io.BytesIO(), 2)
    pickler.fast = True
    pickler.dump(value)
    return file.getvalue()[len(b"\x80\x02") : -len(pickle.STOP)]


def _as_base(obj: Any, base: type) -> tuple[Any, ...]:
    if isinstance(obj, dict):
        return base, (), None, None, iter(obj.items())
    return base, obj.__getnewargs__() if isinstance(obj, str | bytes | int | float) else (list(obj),)


def _has_a_name(thing: Any) -> bool:
    """Whether pickle can find a class or a function again."""
    found = sys.modules.get(getattr(thing, "__module__", ""))
    for name in getattr(thing, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found is thing


def _no_hooks() -> OrderedDict[int, Any]:
    return OrderedDict()


def _reduce_tensor(x: Tensor) -> tuple[Any, ...]:
    if isinstance(x, CompressedMatrix):
        indices = (x.crow_indices(), x.col_indices()) if x.is_sparse_csr else (x.ccol_indices(), x.row_indices())
        return tensors.sparse, (_Layout(x.layout), (*indices, x.values().detach(), x.shape))
    if isinstance(x, SparseTensor):
        return tensors.sparse, (_Layout(x.layout), (x._indices(), x._values(), x.shape, x.is_coalesced()))
    state, kind = x.__getstate__(), x._class_off_meta() if isinstance(x, MetaTensor) else type(x)
    if kind is nn.Parameter:
        arguments = x.detach(), x.requires_grad, _no_hooks()
        return (tensors.parameter, (*arguments, state)) if state else (_PLAIN_PARAMETER, arguments)
    rebuild, parts = _reduce_elements(x)
    if kind is nn.Buffer or (kind is Tensor and not state):
        return rebuild, parts
    return tensors.subclass, (rebuild, kind, parts, state or {})


def _reduce_elements(x: Tensor) -> tuple[Any, ...]:
    if x.is_meta:
        strides = tuple(math.prod(x.shape[dim + 1 :]) for dim in range(x.ndim))
        return tensors.meta, (x.dtype, tuple(x.shape), strides, x.requires_grad)
    layout = x.storage_offset(), tuple(x.shape), x.stride()
    return tensors.tensor, (_Block(_C.whole_storage(x)), *layout, x.requires_grad, _no_hooks())


class _Layout:
    def __init__(self, name: str) -> None:
        self.name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return tensors.layout_named, (f"torch.{self.name}",)
