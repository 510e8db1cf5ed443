"""A tensor as text, laid out as PyTorch does it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from minigrad import _C
from minigrad._seam import overriding
from minigrad._tensor import Tensor
from minigrad.ops.arguments import method

__all__ = ["set_printoptions"]


class _Options(NamedTuple):
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_PROFILES = {"default": _Options(), "short": _Options(precision=2, edgeitems=2), "full": _Options(threshold=math.inf)}
_options = _PROFILES["default"]


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Sets how tensors print.

    A tensor with more than `threshold` elements shows only `edgeitems` at each end of each dimension. `profile` is
    "default", "short" or "full". `sci_mode` forces exponents on or off; None chooses by the values.
    """
    global _options
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"set_printoptions: profile must be one of {', '.join(_PROFILES)}, but got {profile!r}")
    given: dict[str, Any] = dict(precision=precision, threshold=threshold, edgeitems=edgeitems, linewidth=linewidth)
    changes = {name: value for name, value in given.items() if value is not None}
    _options = (_PROFILES[profile] if profile else _options)._replace(sci_mode=sci_mode, **changes)


def describe(tensor: Tensor) -> str:
    """The elements, followed by whatever they do not reveal: an unusual dtype, the history."""
    if (samples := _C.all_samples(tensor)) is not tensor:
        return f"a batch under vmap, each of shape {list(tensor.shape)}:\n{describe(samples)}"
    notes = []
    if not tensor.numel() and tensor.ndim != 1:
        notes.append(f"size={tuple(tensor.shape)}")
    if tensor.is_cuda:
        notes.append(f"device='{tensor.device}'")
    default = _C.get_default_dtype()
    obvious = [default.name] + ([default.to_complex().name, "int64", "bool"] if tensor.numel() else [])
    if tensor.dtype.name not in obvious:
        notes.append(f"dtype={tensor.dtype}")
    if tensor.grad_fn is not None:
        notes.append(f"grad_fn=<{tensor.grad_fn.name()}>")
    elif tensor.requires_grad:
        notes.append("requires_grad=True")

    prefix = f"{type(tensor).__name__}(" if overriding([tensor]) else "tensor("
    text = prefix + (_elements(tensor.detach(), len(prefix)) if tensor.numel() else "[]")
    slack = 4  # PyTorch leaves the last line of elements a little shorter than a line of notes
    for note in notes:
        if len(text.rpartition("\n")[2]) + len(note) + slack <= _options.linewidth:
            text += f", {note}"
        else:
            text, slack = f"{text},\n{' ' * len(prefix)}{note}", 2
    return text + ")"


def _elements(tensor: Tensor, margin: int) -> str:
    shown = _abridged(tensor) if tensor.numel() > _options.threshold else tensor.tolist()
    values = _leaves(shown)
    spell, width = (
        _complex_format(values) if tensor.is_complex() else _number_format(values, tensor.is_floating_point())
    )

    def block(items: Any, ndim: int, indent: int) -> str:
        if items is ...:
            return "..." if ndim else " ..."
        if ndim == 0:
            return spell(items)
        parts = [block(item, ndim - 1, indent + 1) for item in items]
        if ndim == 1:
            per_line = max(1, (_options.linewidth - indent) // (width + 2))
            parts = [", ".join(parts[start : start + per_line]) for start in range(0, len(parts), per_line)]
        return "[" + ("," + "\n" * max(ndim - 1, 1) + " " * (indent + 1)).join(parts) + "]"

    return block(shown, tensor.ndim, margin)


def _abridged(tensor: Tensor) -> Any:
    """Nested lists in which `...` stands for the middle of each long dimension."""
    if not tensor.ndim:
        return tensor.item()
    length, edge = len(tensor), _options.edgeitems
    positions = [*range(edge), ..., *range(length - edge, length)] if length > 2 * edge else range(length)
    return [position if position is ... else _abridged(tensor[position]) for position in positions]


def _leaves(items: Any) -> list[Any]:
    if isinstance(items, list):
        return [leaf for item in items for leaf in _leaves(item)]
    return [] if items is ... else [items]


def _complex_format(values: list[complex]) -> tuple[Callable[[Any], str], int]:
    """A notation for each of the two parts."""
    spell_real, real_width = _number_format([value.real for value in values], are_floats=True)
    spell_imag, imag_width = _number_format([value.imag for value in values], are_floats=True)

    def spell(value: complex) -> str:
        imag = spell_imag(value.imag).lstrip()
        return f"{spell_real(value.real)}{'' if imag.startswith('-') else '+'}{imag}j"

    return spell, real_width + imag_width + 1


def _number_format(values: list[float], are_floats: bool) -> tuple[Callable[[Any], str], int]:
    """One notation that suits all of the values and pads them to a column, and the width of that."""
    if not are_floats:
        width = max((len(str(value)) for value in values), default=1)
        return lambda value: str(value).rjust(width), width
    telling = [value for value in values if value and math.isfinite(value)]
    sizes = [abs(value) for value in telling] or [1.0]
    scientific = _options.sci_mode
    if scientific is None:
        scientific = max(sizes) > 1e8 or min(sizes) < 1e-4 or max(sizes) / min(sizes) > 1000
    are_whole = all(value == int(value) for value in telling)
    notation = f".{_options.precision}e" if scientific else "#.0f" if are_whole else f".{_options.precision}f"
    width = max((len(format(value, notation)) for value in telling), default=1)
    return lambda value: format(value, notation).rjust(width), width


@method
def __repr__(self: Tensor) -> str:
    """One op, so that an override which prints its arguments can leave this call out."""
    return describe(self)
