"""Einstein summation, as a chain of batched matrix products."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from minigrad._seam import op
from minigrad._tensor import Tensor
from minigrad.ops.arguments import is_tensor, unpacked

__all__ = ["einsum"]

_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_BROADCAST_LABELS = "01234567"  # for the dimensions that "..." stands for


class _Operand(NamedTuple):
    """The label and the size of each of a tensor's dimensions."""

    labels: str
    shape: tuple[int, ...]


class _Arrangement(NamedTuple):
    """The steps that bring a tensor into another form. Any may be empty."""

    diagonals: list[tuple[int, int]]
    summed: list[int]
    order: list[int]
    shape: list[int]

    def __call__(self, x: Tensor) -> Tensor:
        for first, second in self.diagonals:
            x = x.diagonal(0, first, second)
        if self.summed:
            x = x.sum(self.summed, dtype=x.dtype)
        if self.order:
            x = x.permute(self.order)
        return x.reshape(self.shape) if self.shape else x


class _Product(NamedTuple):
    """Arranges two tensors as batches of matrices, and multiplies them."""

    left: _Arrangement
    right: _Arrangement
    has_sum: bool
    result: _Operand

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        a, b = self.left(a), self.right(b)
        return (a.bmm(b) if self.has_sum else a * b).view(self.result.shape)


@op
def einsum(*args: Any) -> Tensor:
    """Multiplies tensors and sums over the labels that the result lacks: `einsum("ij,jk->ik", a, b)` is `a @ b`.

    Operands are combined from left to right. `einsum(a, [0, 1], b, [1, 2], [0, 2])` says the same with numbers.
    """
    if len(args) < 2:
        raise ValueError("einsum: expected an equation and at least one operand")
    equation, operands = _from_sublists(args) if is_tensor(args[0]) else (args[0], unpacked(args[1:]))
    products, finish = _plan(equation, *[operand.shape for operand in operands])
    result: Tensor = operands[0]
    for position, product in enumerate(products, 1):
        result = product(result, operands[position])
    return finish(result)


def _from_sublists(args: Sequence[Any]) -> tuple[str, Sequence[Tensor]]:
    def spell(numbers: Sequence[Any]) -> str:
        if any(number is not ... and not 0 <= number < len(_LETTERS) for number in numbers):
            raise ValueError(f"einsum: subscripts must be in [0, {len(_LETTERS)}), but got {numbers}")
        return "".join("..." if number is ... else _LETTERS[number] for number in numbers)

    equation = ",".join(map(spell, args[1::2]))
    return (f"{equation}->{spell(args[-1])}", args[:-1:2]) if len(args) % 2 else (equation, args[::2])


def _parse(equation: str, ranks: tuple[int, ...]) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with "..." spelled out."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    parts = left.split(",")
    if len(parts) != len(ranks):
        raise RuntimeError(f"einsum: {equation!r} names {len(parts)} operands, but got {len(ranks)}")
    if any(not set(part.replace("...", "", 1)) <= set(_LETTERS) for part in (*parts, right)):
        raise RuntimeError(f"einsum: subscripts are letters with at most one '...' each, but got {equation!r}")
    inputs = []
    for part, rank in zip(parts, ranks, strict=True):
        unnamed = max(rank - len(part.replace("...", "")), 0)
        inputs.append(part.replace("...", _BROADCAST_LABELS[len(_BROADCAST_LABELS) - unnamed :]))
        if len(inputs[-1]) != rank:
            raise RuntimeError(f"einsum: subscripts {part!r} do not fit an operand with {rank} dimensions")
    uses = Counter("".join(inputs))
    if not arrow:
        right = "..." + "".join(label for label in _LETTERS if uses[label] == 1)
    output = right.replace("...", "".join(label for label in _BROADCAST_LABELS if label in uses))
    if len(set(output)) < len(output) or not set(output) <= uses.keys():
        raise RuntimeError(f"einsum: each subscript of the result must appear once, and in an operand: {equation!r}")
    return inputs, output


@functools.lru_cache(maxsize=256)
def _plan(equation: str, *shapes: tuple[int, ...]) -> tuple[list[_Product], _Arrangement]:
    """All that depends on shapes alone, which for small tensors costs more than the arithmetic."""
    inputs, output = _parse(equation, tuple(map(len, shapes)))
    operands = [_Operand(labels, shape) for labels, shape in zip(inputs, shapes, strict=True)]
    _check_sizes(operands)
    products, result = [], operands[0]
    for position in range(1, len(operands)):
        products.append(_plan_product(result, operands[position], needed=output + "".join(inputs[position + 1 :])))
        result = products[-1].result
    return products, _plan_arrangement(result, output, [])


def _check_sizes(operands: list[_Operand]) -> None:
    """A label has one size within an operand. Between operands, a size of 1 broadcasts."""
    common: dict[str, int] = {}
    for labels, shape in operands:
        for label, size in zip(labels, shape, strict=True):
            expected = shape[labels.index(label)]
            if expected == size != 1:
                expected = common.setdefault(label, size)
            if size != expected:
                name = "..." if label in _BROADCAST_LABELS else label
                raise RuntimeError(f"einsum: subscript {name} has both size {expected} and size {size}")


def _plan_arrangement(operand: _Operand, wanted: Sequence[str], shape: list[int]) -> _Arrangement:
    """A label that appears twice selects a diagonal, and one that is not wanted is summed over."""
    labels, diagonals = operand.labels, []
    while len(set(labels)) < len(labels):
        label = max(labels, key=labels.count)
        diagonals.append((labels.index(label), labels.index(label, labels.index(label) + 1)))
        labels = labels.replace(label, "", 2) + label
    kept = [label for label in labels if label in wanted]
    summed = [dim for dim, label in enumerate(labels) if label not in wanted]
    order = [kept.index(label) for label in wanted]
    return _Arrangement(diagonals, summed, [] if order == sorted(order) else order, shape)


def _plan_product(a: _Operand, b: _Operand, needed: str) -> _Product:
    """The product of two operands, summed over every label that is not `needed` later."""
    size_a, size_b = (dict(zip(*operand, strict=True)) for operand in (a, b))
    # A label that one operand broadcasts belongs to the other alone.
    shared = [k for k in size_a if size_a[k] == size_b.get(k)]
    rows = [k for k in size_a if k in needed and k not in shared and size_b.get(k, 1) == 1]
    columns = [k for k in size_b if k in needed and k not in shared and k not in rows]
    batch, inner = [k for k in shared if k in needed], [k for k in shared if k not in needed]

    def as_matrices(operand: _Operand, sizes: dict[str, int], *groups: list[str]) -> _Arrangement:
        shape = [math.prod(sizes[label] for label in group) for group in groups]
        return _plan_arrangement(operand, [label for group in groups for label in group], shape)

    left, right = as_matrices(a, size_a, batch, rows, inner), as_matrices(b, size_b, batch, inner, columns)
    shape = (*(size_a[k] for k in batch + rows), *(size_b[k] for k in columns))
    return _Product(left, right, bool(inner), _Operand("".join(batch + rows + columns), shape))
