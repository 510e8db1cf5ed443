"""What transforms share, and the transforms that combine others."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minigrad import ops
from minigrad.nn import Module

Function = Callable[[Any], Any]


def draws(*shape: int) -> NDArray[np.float64]:
    """Numbers in [0, 1) from minigrad's generator, so that `manual_seed` governs every transform."""
    return ops.rand(shape, dtype=ops.float64, device="cpu").numpy()


def uniform(low: float = 0.0, high: float = 1.0) -> float:
    """One number between `low` and `high`."""
    return low + (high - low) * float(draws())


def check_probability(p: float) -> float:
    """`p`, if it is a probability."""
    if not 0 <= p <= 1:
        raise ValueError(f"p should be from 0 to 1, but got {p}")
    return p


def as_range(name: str, value: Any, center: float = 0) -> tuple[float, float]:
    """(low, high) from such a pair, or from one number, which is how far the range reaches either way."""
    bounds = tuple(value) if np.ndim(value) else (center - value, center + value)
    if len(bounds) != 2 or not bounds[0] <= bounds[1]:
        raise ValueError(f"{name} should be a number that is not negative, or a range (low, high), but got {value}")
    return float(bounds[0]), float(bounds[1])


def random_box(
    height: int, width: int, scale: Sequence[float], ratio: Sequence[float], margin: int = 0
) -> tuple[int, int, int, int] | None:
    """(top, left, height, width) with a share of the area in `scale` and a width over height in `ratio`.

    Ten shapes are tried, and the result is None if none is at least `margin` pixels smaller than the image.
    """
    for share, shape, down, across in draws(10, 4).tolist():
        area = height * width * (scale[0] + (scale[1] - scale[0]) * share)
        aspect = ratio[0] * (ratio[1] / ratio[0]) ** shape
        rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < rows <= height - margin and 0 < columns <= width - margin:
            return int(down * (height - rows + 1)), int(across * (width - columns + 1)), rows, columns
    return None


class Transform(Module):
    """A transform is a module, so it also fits in `nn.Sequential`. It keeps each argument under the same name."""

    def extra_repr(self) -> str:
        names = inspect.signature(type(self).__init__).parameters
        return ", ".join(f"{name}={vars(self)[name]!r}" for name in names if name in vars(self))


class Sometimes(Transform):
    """With probability `p`, applies `_change`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = check_probability(p)

    def _change(self, img: Any) -> Any:
        raise NotImplementedError

    def forward(self, img: Any) -> Any:
        return self._change(img) if uniform() < self.p else img


class Compose:
    """Applies each of `transforms` in turn."""

    def __init__(self, transforms: Sequence[Function]) -> None:
        self.transforms = transforms

    def __call__(self, img: Any) -> Any:
        for transform in self.transforms:
            img = transform(img)
        return img

    def __repr__(self) -> str:
        return f"Compose([{', '.join(map(repr, self.transforms))}])"


class Lambda(Transform):
    """Applies a function."""

    def __init__(self, lambd: Function) -> None:
        super().__init__()
        if not callable(lambd):
            raise TypeError(f"Lambda needs a function, but got {type(lambd)}")
        self.lambd = lambd

    def forward(self, img: Any) -> Any:
        return self.lambd(img)


class _Choosing(Transform):
    def _chosen(self) -> Sequence[Function]:
        """The transforms to apply this time."""
        raise NotImplementedError

    def forward(self, img: Any) -> Any:
        return Compose(self._chosen())(img)


class RandomApply(_Choosing):
    """With probability `p`, applies all of `transforms`."""

    def __init__(self, transforms: Sequence[Function], p: float = 0.5) -> None:
        super().__init__()
        self.transforms, self.p = transforms, check_probability(p)

    def _chosen(self) -> Sequence[Function]:
        return self.transforms if uniform() < self.p else ()


class RandomChoice(_Choosing):
    """Applies one of `transforms`, chosen evenly or by the weights `p`."""

    def __init__(self, transforms: Sequence[Function], p: Sequence[float] | None = None) -> None:
        super().__init__()
        if not transforms or (p is not None and (len(p) != len(transforms) or min(p) < 0 or sum(p) <= 0)):
            raise ValueError(f"RandomChoice needs transforms and a weight for each, but got {len(transforms)} and {p}")
        self.transforms, self.p = transforms, p

    def _chosen(self) -> Sequence[Function]:
        bounds = np.cumsum([1] * len(self.transforms) if self.p is None else self.p)
        return [self.transforms[int(bounds.searchsorted(uniform(0, bounds[-1]), "right"))]]


class RandomOrder(_Choosing):
    """Applies all of `transforms`, in a random order."""

    def __init__(self, transforms: Sequence[Function]) -> None:
        super().__init__()
        self.transforms = transforms

    def _chosen(self) -> Sequence[Function]:
        return [self.transforms[i] for i in draws(len(self.transforms)).argsort()]
