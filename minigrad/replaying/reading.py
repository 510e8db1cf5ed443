"""What a function's bytecode tells: the names that it uses, those whose values matter, and where it catches errors."""

from __future__ import annotations

import dis
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType

_GROWING = frozenset({"append", "appendleft", "extend", "insert", "add"})
_NAMED_LOADS = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD", "LOAD_CONST"})
_STORES = frozenset({"STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR"})
_ATTRIBUTE_READERS = frozenset({"vars", "__dict__", "asdict", "astuple", "attrgetter", "__getattribute__"})
_VALUE_ERRORS = ("Exception", "RuntimeError", "ValueError", "IndexError", "LookupError", "LinAlgError")


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> frozenset[str]:
    """The globals and attributes that the code names, its keywords, and its texts, which `getattr` may be given."""
    names: set[str] = set()
    for each in _with_inner(code):
        for constant in each.co_names, *each.co_consts:
            names.update(x for x in (constant if isinstance(constant, tuple) else [constant]) if isinstance(x, str))
    return frozenset(names)


@functools.lru_cache(maxsize=4096)
def reads_unnamed_attributes(code: CodeType) -> bool:
    """Whether the code may read attributes that it does not name, as by `vars(args)` or `getattr(args, key)`."""
    for each in _with_inner(code):
        if _ATTRIBUTE_READERS.intersection(each.co_names):
            return True
        if "getattr" in each.co_names:
            instructions = [x for x in dis.get_instructions(each) if x.opname not in ("EXTENDED_ARG", "PUSH_NULL")]
            starts = [i + 1 for i, x in enumerate(instructions) if x.opname == "LOAD_GLOBAL" and x.argval == "getattr"]
            if not all(_are_owner_and_text(instructions[start:]) for start in starts):
                return True
    return False


def _are_owner_and_text(arguments: list[dis.Instruction]) -> bool:
    """Whether these start as `a.b, "name")` or `a.b, "name", default)` do, with nothing to compute."""
    owner, *rest = arguments
    name, *rest = itertools.dropwhile(lambda x: x.opname == "LOAD_ATTR", rest)
    after = next(x for x in rest if not x.opname.startswith("LOAD_"))
    return isinstance(owner.argval, str) and name.opname == "LOAD_CONST" and after.opname in ("PRECALL", "CALL")


def _lies_in(inner: dis.Instruction, outer: dis.Instruction) -> bool:
    a, b = inner.positions, outer.positions
    if not a or not b or a.col_offset is None or b.col_offset is None:
        return False
    return b.col_offset <= a.col_offset and (a.end_col_offset or 0) <= (b.end_col_offset or 0)


@functools.lru_cache(maxsize=4096)
def names_read_in(code: CodeType) -> frozenset[str]:
    """The names that serve for more than their own update. `n += 1` and `log.append(x)` read neither `n` nor `log`."""
    read: set[str] = set()
    for each in _with_inner(code):
        lines: defaultdict[int | None, list[dis.Instruction]] = defaultdict(list)
        for instruction in dis.get_instructions(each):
            lines[instruction.positions.lineno if instruction.positions else None].append(instruction)
        for line in lines.values():
            loads = [x for x in line if x.opname in _NAMED_LOADS and isinstance(x.argval, str)]
            stores = [x for x in line if x.opname in _STORES]
            growths = [x for x in loads if x.argval in _GROWING]
            updated = {x.argval for x in (*loads, *stores) if any(_lies_in(x, store) for store in stores)}
            read |= {x.argval for x in loads if not any(_lies_in(x, growth) for growth in growths)} - updated
    return frozenset(read)


@functools.lru_cache(maxsize=4096)
def catching_offsets(code: CodeType) -> frozenset[int]:
    """The offsets at which an `except` would catch what a kernel raises for a bad value."""
    if not code.co_exceptiontable:
        return frozenset()
    bytecode = dis.Bytecode(code)
    entries = bytecode.exception_entries  # type: ignore[attr-defined]
    handlers = {offset: entry.target for entry in entries for offset in range(entry.start, entry.end, 2)}
    instructions = {x.offset: x for x in bytecode}

    def catches(target: int | None, passed: tuple[int, ...] = ()) -> bool:
        if target is None or target in passed:
            return False
        if instructions[target].opname == "PUSH_EXC_INFO" and clause_catches(target + 2):
            return True
        return catches(handlers.get(target), (*passed, target))  # `with` and `finally` pass the error on

    def clause_catches(start: int) -> bool:
        rest = (x for offset, x in instructions.items() if offset >= start and x.opname != "EXTENDED_ARG")
        first = next(rest)
        names: list[str] = []
        if first.opname == "POP_TOP":  # a bare `except`
            return True
        for x in itertools.chain([first], rest):
            if x.opname == "CHECK_EXC_MATCH":  # A jump to the next clause follows.
                return any(name.endswith(_VALUE_ERRORS) for name in names) or clause_catches(next(rest).argval)
            if not x.opname.startswith(("LOAD_", "BUILD_TUPLE")):
                break
            names.append(str(x.argval))
        return False

    catching = {target for target in set(handlers.values()) if catches(target)}
    return frozenset(offset for offset, target in handlers.items() if target in catching)
