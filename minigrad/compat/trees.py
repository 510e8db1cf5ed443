"""PyTorch's `utils._pytree`, for lists, tuples and dicts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from minigrad._nests import map_leaves


def tree_flatten(tree: Any) -> tuple[list[Any], Any]:
    """The leaves, and the same containers with None in their places."""
    leaves: list[Any] = []
    return leaves, map_leaves(leaves.append, tree)


def tree_leaves(tree: Any) -> list[Any]:
    """The leaves."""
    return tree_flatten(tree)[0]


def tree_map_only(kinds: Any, function: Callable[[Any], Any], tree: Any) -> Any:
    """Applies the function to the leaves of these types."""
    return map_leaves(lambda leaf: function(leaf) if isinstance(leaf, kinds) else leaf, tree)


def tree_unflatten(leaves: Sequence[Any], treespec: Any) -> Any:
    """Undoes `tree_flatten`."""
    if len(leaves := list(leaves)) != (count := len(tree_leaves(treespec))):
        raise ValueError(f"tree_unflatten: the tree has {count} leaves, but got {len(leaves)}")
    rest = iter(leaves)
    return map_leaves(lambda _: next(rest), treespec)
