"""What a package does with a name that it does not hold: import it, or say that minigrad lacks it."""

import importlib
from collections.abc import Callable, Collection
from typing import Any


def missing_name(owner: str, lazy: Collection[str] = ()) -> Callable[[str], Any]:
    """A `__getattr__` for the module `owner`. It imports the submodules in `lazy` on first use."""

    def find(name: str) -> Any:
        if name in lazy:
            return importlib.import_module(f"{owner}.{name}")
        raise AttributeError(f"minigrad lacks {owner.replace('.compat', '')}.{name}")

    return find
