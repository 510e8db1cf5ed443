"""Unpickles what `torch.save` pickled: anything from a trusted file, and otherwise only what `allowed` lists."""

from __future__ import annotations

import _compat_pickle
import importlib
import io
import pickle
import struct
import zipfile
import zlib
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import IO, Any, ClassVar, NamedTuple

import numpy as np

from minigrad import nn
from minigrad.compat import stand_ins
from minigrad.serialization import allowed, tensors
from minigrad.serialization.allowed import Refused
from minigrad.serialization.tensors import MAX_DEPTH

MAX_INSTRUCTIONS = 30_000_000
MAX_PENDING = 1_000_000  # items that wait to be put in a container; only a tuple's all do

# What a pickle builds may take this many bytes of memory at first, and this many more for each of its own.
FREE_BYTES, BYTES_PER_BYTE = 16 << 20, 64
CONTAINER_BYTES, ITEM_BYTES = 200, 32

ERRORS_OF_DAMAGE = (
    pickle.UnpicklingError, zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, LookupError, TypeError,
    AttributeError, ArithmeticError, RuntimeError,
)  # fmt: skip

_TRUST = "if you trust the file, pass weights_only=False"
_DICTS = dict, OrderedDict, Counter, defaultdict
_CONTAINERS = {*_DICTS, list, tuple, set, frozenset}
_STANDARD: dict[int, Any] = pickle._Unpickler.dispatch


class Options(NamedTuple):
    """`load`'s arguments."""

    place: tensors.Place
    is_trusted: bool
    encoding: str
    errors: str


def unpickle(
    file: IO[bytes], size: int, options: Options, storage: Callable[[Any], Any], bases: Mapping[str, str] = {}
) -> Any:
    """The next pickle in a file of at most `size` bytes. `storage` resolves its references."""
    return (_Unpickler if options.is_trusted else _SafeUnpickler)(file, size, options, storage, bases).load()


def skim(file: IO[bytes], size: int, options: Options, storage: Callable[[Any], Any]) -> None:
    """Passes over the next pickle, building no object, and shows `storage` its references."""
    _Skimmer(file, size, options._replace(encoding="latin1"), storage, {}).load()


class _Unpickler(pickle._Unpickler):
    """The unpickler that is written in Python, since each of its instructions can be replaced."""

    def __init__(self, file: IO[bytes], size: int, options: Options, storage: Any, bases: Mapping[str, str]) -> None:
        super().__init__(file, encoding=options.encoding, errors=options.errors)
        self.file, self.size, self.bases = file, size, bases
        vars(self)["persistent_load"] = storage
        if type(file) is io.BytesIO:  # which needs no limit
            vars(self)["read"] = file.read
        self.stack: list[Any] = []
        self.metastack: list[list[Any]] = []  # the stacks below each mark
        self.append, self.proto = self.stack.append, 0

    def read(self, count: int) -> bytes:
        return self.file.read(min(count, self.size))  # a file would first allocate whatever it is asked for

    def readline(self) -> bytes:
        return self.file.readline(min(self.size, 1 << 16))

    def load(self) -> Any:
        read, dispatch = self.file.read, self.dispatch
        count = 0
        while (opcode := read(1)) != pickle.STOP:
            if not opcode or opcode[0] not in dispatch:
                raise ValueError(f"its pickle has the instruction {opcode!r}" if opcode else "it is truncated")
            dispatch[opcode[0]](self)
            if not (count := count + 1) % 1024:
                self.check_limits(count)
        return self.stack.pop()

    def check_limits(self, instructions: int) -> None:
        """A trusted file has none."""

    def find_class(self, module: str, name: str) -> Any:
        path = f"{module}.{name}"
        if known := tensors.BY_PYTORCHS_NAME.get(path) or tensors.STORAGE_DTYPES.get(path):
            return known
        library, _, rest = module.partition(".")
        if library not in ("torch", "torchvision"):
            return super().find_class(module, name)
        # PyTorch may keep in a file of its own what minigrad keeps with others, so the packages above are tried too.
        parts = ["minigrad", *["vision"] * (library == "torchvision"), *filter(None, rest.split("."))]
        for end in range(len(parts), min(len(parts), 2) - 1, -1):
            try:
                home = importlib.import_module(".".join(parts[:end]))
                found = getattr(home, name) if hasattr(home, name) else stand_ins.find(home.__name__, name)
            except (ImportError, KeyError):
                continue
            if not isinstance(found, stand_ins.Lacking):
                return found
        raise NotImplementedError(f"it holds {path}, which minigrad lacks")

    def load_build(self) -> None:
        target, state = self.stack[-2:]
        if isinstance(target, nn.Module) and isinstance(state, dict) and "_hooked" not in state:
            self.stack[-1] = target._from_pytorchs_state(state)
        _STANDARD[pickle.BUILD[0]](self)

    def load_frame(self) -> None:
        self.read(8)  # only a hint for reading ahead

    def load_bytearray8(self) -> None:
        self.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    dispatch: ClassVar[dict[int, Any]] = _STANDARD | {
        pickle.BUILD[0]: load_build,
        pickle.FRAME[0]: load_frame,
        pickle.BYTEARRAY8[0]: load_bytearray8,
    }


class _SafeUnpickler(_Unpickler):
    """Calls only what is allowed, changes only what it has built, and spends in proportion to what it has read."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.added = allowed.added_by_name()
        self.start, self.spent = self.file.tell(), 0

    def load(self) -> Any:
        level, seen = [result := super().load()], set[int]()
        for _ in range(MAX_DEPTH + 1):
            containers = {id(x): x for x in level if type(x) in _CONTAINERS and id(x) not in seen}
            if not containers:
                return result
            seen.update(containers)
            level = [item for x in containers.values() for item in (x.values() if isinstance(x, dict) else x)]
        raise Refused(f"it is nested more than {MAX_DEPTH} deep; {_TRUST}")

    def check_limits(self, instructions: int) -> None:
        if len(self.metastack) > 4 * MAX_DEPTH:
            raise Refused(f"it is nested more than {MAX_DEPTH} deep; {_TRUST}")
        if instructions > MAX_INSTRUCTIONS or len(self.stack) + sum(map(len, self.metastack)) > MAX_PENDING:
            raise Refused(f"it has too many items; put long runs of numbers in tensors, or {_TRUST}")

    def spend(self, size: int) -> None:
        self.spent += size
        if self.spent > FREE_BYTES and self.spent > FREE_BYTES + BYTES_PER_BYTE * (self.file.tell() - self.start):
            raise Refused(f"it is nested too deeply, or would take far more memory than its size; {_TRUST}")

    def check_keys(self, keys: Iterable[Any]) -> None:
        """Hashing a tuple recurses in C, once for each way to reach each of its parts."""
        level = [key for key in keys if type(key) is not str]
        for _ in range(MAX_DEPTH):
            self.spend(sum(key.bit_length() >> 3 for key in level if type(key) is int))
            if not (nested := [key for key in level if isinstance(key, tuple | frozenset)]):
                return
            self.spend(ITEM_BYTES * sum(map(len, nested)))
            level = [item for key in nested for item in key]
        raise Refused(f"it has a key that is nested more than {MAX_DEPTH} deep; {_TRUST}")

    def find_class(self, module: str, name: str) -> Any:
        module, name = _compat_pickle.NAME_MAPPING.get((module, name), (module, name))  # protocol 2 uses Python 2's
        path = f"{_compat_pickle.IMPORT_MAPPING.get(module, module)}.{name}"
        for table in tensors.BY_PYTORCHS_NAME, tensors.STORAGE_DTYPES, allowed.BY_NAME, self.added:
            if path in table:
                return table[path]
        if path in self.bases:
            return allowed.BASES[self.bases[path]]
        if path.startswith(tensors.LACKING_DTYPES):
            raise NotImplementedError(f"it holds {path:.100}, which minigrad lacks")
        if path.startswith(("torch._utils.", "torch.storage.")):
            raise NotImplementedError(f"it holds a kind of tensor that minigrad lacks, made by {path:.100}")
        raise Refused(
            f"it holds {path:.200}, and building that could run code. If you trust the file, pass weights_only=False. "
            f"If you trust the class, load inside `with minigrad.serialization.safe_globals([{name:.100}]):`"
        )

    def is_added(self, thing: object) -> bool:
        return any(thing is added for added in self.added.values())

    def call(self, function: Any, arguments: Any, is_new: bool = False) -> Any:
        if type(arguments) is not tuple:
            raise ValueError("a call's arguments are not a tuple")
        if not callable(function) or function not in allowed.BUILDERS:
            if not self.is_added(function):
                raise ValueError(f"it calls a {type(function).__name__} that may not be called")
            return function.__new__(function, *arguments) if is_new else function(*arguments)
        self.spend(CONTAINER_BYTES + self.cost_of_copying(arguments))
        if function in (set, frozenset, *_DICTS) and arguments and type(items := arguments[0]) in _CONTAINERS:
            are_pairs = function in _DICTS and not isinstance(items, dict)
            self.check_keys(map(allowed.key_of, items) if are_pairs else items)
        return allowed.BUILDERS[function](*arguments)

    def cost_of_copying(self, values: tuple[Any, ...]) -> int:
        values += tuple(item for x in values if type(x) is tuple for item in x[:8])  # as a state or a shape has
        texts = sum(len(x) for x in values if isinstance(x, str | bytes | bytearray))
        return texts + ITEM_BYTES * (len(values) + sum(len(x) for x in values if type(x) in _CONTAINERS))

    def load_reduce(self) -> None:
        arguments = self.stack.pop()
        self.stack[-1] = self.call(self.stack[-1], arguments)

    def load_newobj(self) -> None:
        arguments = self.stack.pop()
        self.stack[-1] = self.call(self.stack[-1], arguments, is_new=True)

    def load_build(self) -> None:
        target, state = self.stack[-2:]
        self.spend(self.cost_of_copying(state if type(state) is tuple else (state,)))
        if isinstance(target, np.dtype) or type(target) is np.ndarray:
            allowed.set_numpy_state(target, self.stack.pop())
        elif type(target) is OrderedDict and type(state) is dict:  # a state dict's `_metadata`
            vars(target).update((name, value) for name, value in self.stack.pop().items() if not hasattr(target, name))
        elif type(target) in (*_CONTAINERS, str, bytes, int, float) and self.bases:
            self.stack.pop()  # the attributes of a subclass
        elif self.is_added(type(target)):
            super().load_build()
        else:
            raise ValueError(f"it sets the state of a {type(target).__name__}")


def _making_a_container(opcode: int) -> Callable[[_SafeUnpickler], None]:
    def handler(self: _SafeUnpickler) -> None:
        self.spend(CONTAINER_BYTES)
        _STANDARD[opcode](self)

    return handler


def _filling(opcode: int, kind: type | None, count: int, keys: slice | None) -> Callable[[_SafeUnpickler], None]:
    """An instruction that puts the last `count` items, or all since the mark, in a container of this kind."""

    def handler(self: _SafeUnpickler) -> None:
        if kind and not isinstance(target := self.stack[-count - 1] if count else self.metastack[-1][-1], kind):
            raise ValueError(f"it adds items to a {type(target).__name__}")
        if keys:
            self.check_keys(self.stack[-count:][keys])
        self.spend(0 if kind else CONTAINER_BYTES)
        _STANDARD[opcode](self)

    return handler


_ALL, _EVEN = slice(None), slice(None, None, 2)
_MAKERS = b"".join(
    [pickle.EMPTY_DICT, pickle.EMPTY_LIST, pickle.EMPTY_SET, pickle.TUPLE1, pickle.TUPLE2, pickle.TUPLE3]
)
_FILLERS = {
    pickle.APPEND: (list, 1, None),
    pickle.APPENDS: (list, 0, None),
    pickle.SETITEM: (dict, 2, _EVEN),
    pickle.SETITEMS: (dict, 0, _EVEN),
    pickle.ADDITEMS: (set, 0, _ALL),
    pickle.DICT: (None, 0, _EVEN),
    pickle.FROZENSET: (None, 0, _ALL),
}
_UNCHECKED = b"".join(
    [pickle.INST, pickle.OBJ, pickle.NEWOBJ_EX, pickle.EXT1, pickle.EXT2, pickle.EXT4, pickle.READONLY_BUFFER]
)
_SafeUnpickler.dispatch = {
    **{opcode: handler for opcode, handler in _Unpickler.dispatch.items() if opcode not in _UNCHECKED},
    **{opcode: _making_a_container(opcode) for opcode in _MAKERS + pickle.TUPLE + pickle.LIST},
    **{opcode[0]: _filling(opcode[0], *rule) for opcode, rule in _FILLERS.items()},
    pickle.REDUCE[0]: _SafeUnpickler.load_reduce,
    pickle.NEWOBJ[0]: _SafeUnpickler.load_newobj,
    pickle.BUILD[0]: _SafeUnpickler.load_build,
}


class _Skimmer(_SafeUnpickler):
    """Puts None in the place of every object but the tuples, text and numbers that make up a reference."""

    def __init__(self, file: IO[bytes], size: int, options: Options, *others: Any) -> None:
        super().__init__(file, size, options, *others)
        self.is_trusted = options.is_trusted

    def check_limits(self, instructions: int) -> None:
        if not self.is_trusted:
            super().check_limits(instructions)

    def find_class(self, module: str, name: str) -> Any:
        return tensors.STORAGE_DTYPES.get(f"{module}.{name}")

    def load(self) -> None:
        _Unpickler.load(self)


def _dropping(count: int) -> Callable[[Any], None]:
    """An instruction that takes this many items, or all since the mark, and leaves the object below them."""
    return lambda self: self.stack.__delitem__(slice(-count, None)) if count else self.pop_mark()


_Skimmer.dispatch = _SafeUnpickler.dispatch | {
    **{opcode: _dropping(0) for opcode in pickle.APPENDS + pickle.SETITEMS + pickle.ADDITEMS},
    **{opcode: _dropping(1) for opcode in pickle.APPEND + pickle.REDUCE + pickle.NEWOBJ + pickle.BUILD},
    **{opcode: _dropping(2) for opcode in pickle.SETITEM + pickle.NEWOBJ_EX},
}
