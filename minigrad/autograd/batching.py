"""`vmap`: a function of one sample, run once on a whole batch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from minigrad import _C, ops
from minigrad._nests import leaves_of, map_tensors
from minigrad._tensor import Tensor
from minigrad.autograd.levels import Vmap, dense
from minigrad.random import default_generator


def map_with_dims(function: Callable[[Any, Any], Any], nest: Any, dims: Any, role: str) -> Any:
    """Applies `function(leaf, dim)`, where `dims` has the form of the nest, or one number or None for a whole part."""
    if dims is None or isinstance(dims, int):
        if dims is not None and not isinstance(nest, Tensor | list | tuple | Mapping):
            raise ValueError(f"vmap: {role} asks for dimension {dims} of a {type(nest).__name__}; give it None")
        return map_tensors(lambda x: function(x, dims), nest)
    if isinstance(nest, Mapping) and isinstance(dims, Mapping) and nest.keys() == dims.keys():
        return {key: map_with_dims(function, item, dims[key], role) for key, item in nest.items()}
    if isinstance(nest, list | tuple) and isinstance(dims, list | tuple) and len(nest) == len(dims):
        items = [map_with_dims(function, item, dim, role) for item, dim in zip(nest, dims, strict=True)]
        return getattr(nest, "_make", type(nest))(items)
    if isinstance(nest, Tensor) and isinstance(dims, tuple) and len(dims) == 1:
        return map_with_dims(function, nest, dims[0], role)
    raise ValueError(f"vmap: {role} must hold numbers or None in the form of the values, but has {dims!r}")


def _count_samples(args: tuple[Any, ...], in_dims: Any) -> int:
    sizes: set[int] = set()

    def note(x: Tensor, dim: int | None) -> None:
        if dim is not None and not -x.ndim <= dim < x.ndim:
            raise ValueError(f"vmap: in_dims asks for dimension {dim} of a tensor of shape {list(x.shape)}")
        if dim is not None:
            sizes.add(x.size(dim))

    map_with_dims(note, args, in_dims, "in_dims")
    if len(sizes) != 1:
        raise ValueError(f"vmap: the mapped dimensions must have one size, but got {sorted(sizes)}")
    return sizes.pop()


def _hide(x: Tensor, dim: int | None) -> Tensor:
    return x if dim is None else _C.batch(dense("vmap", x), dim)


def _show(y: Tensor, dim: int | None) -> Tensor:
    if dim is None and _C.is_batched(y):
        raise ValueError("vmap: out_dims is None for a result that differs between samples")
    return y if dim is None else _C.unbatch(dense("vmap", y), dim)


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """A function that gives what stacking `func`'s results for each slice of its arguments would, but calls it once.

    `in_dims` and `out_dims` say where the samples are, in each argument and result or in each part of one; None means
    that the samples share it. `func` may draw random numbers only if `randomness` says whether they are the "same" or
    "different" for each sample. `chunk_size` bounds the samples in one call, and with 1 `func` may branch on values.
    """
    if randomness not in ("error", "same", "different"):
        raise RuntimeError(f"vmap: randomness must be 'error', 'same' or 'different', but got {randomness!r}")
    check_chunk_size("vmap", chunk_size)

    def call(size: int, args: Any, kwargs: dict[str, Any]) -> Any:
        with Vmap(size, randomness):
            result = func(*map_with_dims(_hide, args, in_dims, "in_dims"), **kwargs)
            return map_with_dims(_show, result, out_dims, "out_dims")

    def call_in_chunks(size: int, step: int, args: Any, kwargs: dict[str, Any]) -> Any:
        results, position = [], default_generator._position
        for start in range(0, size, step):
            if randomness == "same":
                default_generator._position = position
            length = min(step, size - start)
            cut = functools.partial(_chunk, start, length)
            results.append(call(length, map_with_dims(cut, args, in_dims, "in_dims"), kwargs))
        columns = zip(*map(leaves_of, results), strict=True)
        return map_with_dims(lambda _, dim: _joined(next(columns), dim), results[0], out_dims, "out_dims")

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        size = _count_samples(args, in_dims)
        return call_in_chunks(size, chunk_size, args, kwargs) if chunk_size and size else call(size, args, kwargs)

    return mapped


def _chunk(start: int, length: int, x: Tensor, dim: int | None) -> Tensor:
    return x if dim is None else x.narrow(dim, start, length)


def _joined(chunks: tuple[Tensor, ...], dim: int | None) -> Tensor:
    return chunks[0] if dim is None else _C.cat(chunks, dim)


def check_chunk_size(op: str, chunk_size: int | None) -> None:
    """Raises unless it is None or positive."""
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"{op}: chunk_size must be None or at least 1, but got {chunk_size}")


def outside_transforms(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """An elementwise function, run once on all samples with no transform open. Its result has no tangent."""
    if not _C.is_transformed():
        return function(*tensors)
    is_mapped = _C.innermost_vmap() and any(map(_C.is_batched, tensors))
    plainer = [_C.unbatch(x, 0) for x in ops.broadcast_tensors(*tensors)] if is_mapped else tensors
    result: Tensor = _C.call_outside_transform(lambda: outside_transforms(function, *plainer))
    return _C.batch(result, 0) if is_mapped else result
