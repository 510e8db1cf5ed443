"""Writes the reference as Markdown, from the registry of ops and the package's docstrings."""

import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import minigrad
from minigrad import _C

MODULES = """
    amp autograd autograd.forward_ad autograd.functional cuda distributions experiments fft func linalg models nn
    nn.functional nn.init nn.utils optim optim.lr_scheduler sparse special study training utils.data vision.datasets
    vision.transforms vision.transforms.functional
"""
# An op that takes options may have the name of the primitive that it calls, whose formula then serves for both.
OPS = {op.name: op for op in sorted(_C.Op.all(), key=lambda op: (bool(op.formula), not op.rules_only))}
COMPOSED = "It calls other ops, and its derivative comes from theirs."


def prose(text: str) -> str:
    """A docstring as Markdown: code spans stay, indented examples become blocks, and all else is plain text."""
    paragraphs = []
    for paragraph in text.split("\n\n"):
        if paragraph.startswith("  "):
            paragraphs.append(f"```text\n{inspect.cleandoc(chr(10) + paragraph)}\n```")
        else:
            paragraphs.append(
                re.sub(r"(`[^`]+`)|[][*_<>#\\{}`-]", lambda found: found[1] or "\\" + found[0], paragraph)
            )
    return "\n\n".join(paragraphs)


def parameters_of(value: Any) -> str:
    """The signature without its types, which the stubs give."""
    try:
        signature = inspect.signature(value)
    except ValueError:  # a built-in class
        return ""
    plain = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    text = str(signature.replace(parameters=plain, return_annotation=signature.empty))
    return re.sub(r"<[^>]*>+", "...", text)


def rule_of(value: Any) -> str:
    function = inspect.unwrap(value)
    op = OPS.get(getattr(function, "__name__", ""))
    if op and op.formula:
        return f"Backward: `{op.formula}`"
    return COMPOSED if isinstance(value, _C.Scoped) or (op and op.is_composed) else ""


def entry(name: str, value: Any, kind: str, has_rules: bool) -> str:
    """One directive. A class's holds its own public methods."""
    parts = [prose(inspect.getdoc(value) or "")]
    if inspect.isclass(value):
        kind = "class"
        parts += [
            entry(key, method, "method", False) for key, method in vars(value).items() if is_documented(key, method)
        ]
    elif has_rules:
        parts.append(rule_of(value))
    fence = "`" * (5 if kind == "class" else 4)
    signature = "" if kind == "property" else parameters_of(value)
    return "\n\n".join([f"{fence}{{py:{kind}}} {name}{signature}", *parts, fence])


def is_documented(name: str, value: Any) -> bool:
    return name[0] != "_" and inspect.isroutine(value) and callable(value) and bool(value.__doc__)


def module_page(name: str) -> Iterator[str]:
    module = importlib.import_module(name)
    yield from [f"# {name}", f"```{{py:module}} {name}\n```", prose(inspect.getdoc(module) or "")]
    for key in sorted(dir(module), key=str.lower):
        value = getattr(module, key)
        is_ours = callable(value) and (getattr(value, "__module__", None) or "").startswith("minigrad")
        if is_ours and key[0] != "_" and key != "missing_name" and value is not minigrad.Tensor:
            yield entry(key, value, "function", has_rules=name in ("minigrad", "minigrad.nn.functional"))


def tensor_page() -> Iterator[str]:
    yield from ["# minigrad.Tensor", "```{py:currentmodule} minigrad\n```"]
    for key in dir(minigrad.Tensor):
        value = getattr(minigrad.Tensor, key)
        if key[0] != "_":
            yield entry(f"Tensor.{key}", value, "method" if callable(value) else "property", has_rules=callable(value))


def rules_page() -> Iterator[str]:
    yield "# Derivative rules"
    yield (
        "Every op that the tape records, with its backward rule. `y` is the result, `g` is the gradient that arrives "
        "for it, and `dx` is the gradient that the rule sends on to `x`. In an elementwise rule, `a`, `b` and `c` are "
        "the operands in order. All other functions are made of these."
    )
    for name, op in sorted(OPS.items()):
        if op.formula and not (op.is_in_place and name[:-1] in OPS):
            yield f"## {prose(name)}\n\n`{op.signature}`\n\n{prose(op.doc)}\n\n```text\n{op.formula}\n```"


def write_reference(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    pages = {name: module_page(name) for name in ["minigrad", *(f"minigrad.{name}" for name in MODULES.split())]}
    for name, parts in (pages | {"minigrad.Tensor": tensor_page(), "rules": rules_page()}).items():
        (folder / f"{name}.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
