"""Random number generators and their seeds.

A generator's whole state is two integers: its seed and the number of draws so far. One draw fills a tensor of any
size; see cpp/kernels/philox.h.
"""

from __future__ import annotations

import os
import struct
from typing import Any

from minigrad import _C, _types
from minigrad._settings import resolve_device
from minigrad._tensor import Tensor
from minigrad._types import DeviceLike

__all__ = ["Generator", "default_generator", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]

_STATE = struct.Struct("=QQ")  # `Draw` in cpp/kernels/philox.h
_FIRST_SEED = 67280421310721  # of a new Generator, as in PyTorch


class Generator:
    """A stream of random numbers of its own, for the `generator=` argument of a sampler."""

    def __init__(self, device: DeviceLike = "cpu") -> None:
        self.device = resolve_device(device)
        self._state = bytearray(_STATE.pack(_FIRST_SEED, 0))  # the extension counts draws here

    def manual_seed(self, seed: int) -> Generator:
        """Restarts the stream from a seed."""
        seed = int(seed)
        if not -(2**63) <= seed < 2**64:
            raise ValueError(f"manual_seed: the seed must fit in 64 bits, but got {seed}")
        _C.refuse_replay("seeds a generator")
        _STATE.pack_into(self._state, 0, seed % 2**64, 0)
        return self

    def seed(self) -> int:
        """Restarts the stream from an unpredictable seed, and returns that."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        _C.refuse_replay("reads a generator's seed")
        return int(_STATE.unpack(self._state)[0])

    def get_state(self) -> Tensor:
        """The position in the stream, as a tensor of bytes."""
        _C.refuse_replay("reads a generator's state")
        return _C.from_nested(list(self._state), _types.DTYPES["uint8"])

    def set_state(self, new_state: Tensor) -> Generator:
        """Goes back to a position from `get_state`."""
        if not isinstance(new_state, Tensor) or new_state.dtype.name != "uint8":
            raise TypeError("set_state: the state must be a uint8 tensor from get_state() or get_rng_state()")
        if new_state.shape != (_STATE.size,):
            raise RuntimeError(
                f"set_state: expected {_STATE.size} bytes, but got shape {list(new_state.shape)}; "
                "a state that PyTorch saved does not fit minigrad's generator"
            )
        _C.refuse_replay("sets a generator's state")
        self._state[:] = bytes(new_state.tolist())
        return self

    @property
    def _position(self) -> bytes:
        """The state, for code that only goes back to it within one call. `replay` follows that."""
        return bytes(self._state)

    @_position.setter
    def _position(self, position: bytes) -> None:
        self._state[:] = position

    def __getstate__(self) -> dict[str, Any]:
        _C.refuse_replay("copies a generator")
        return {"device": self.device, "_state": self._state.copy()}  # so that even a shallow copy is independent


default_generator = Generator()
default_generator.seed()
_C.set_default_generator(default_generator)


def manual_seed(seed: int) -> Generator:
    """Seeds the default generator, which makes every later random result repeatable."""
    return default_generator.manual_seed(seed)


def seed() -> int:
    """Gives the default generator an unpredictable seed, and returns that."""
    return default_generator.seed()


def initial_seed() -> int:
    """The default generator's seed."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The default generator's state, as a tensor of bytes."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Restores the default generator to a state from `get_rng_state`."""
    default_generator.set_state(new_state)
