"""What a module does with a name that it does not hold: import it, find it in compat/, or say that it is lacking."""

import importlib
import sys
from collections.abc import Callable, Collection
from typing import Any


def missing_name(owner: str, lazy: Collection[str] = ()) -> Callable[[str], Any]:
    """A `__getattr__` for the module `owner`. It imports the submodules in `lazy` on first use."""

    def find(name: str) -> Any:
        if name in lazy:
            return importlib.import_module(f"{owner}.{name}")
        try:
            value = importlib.import_module("minigrad.compat.stand_ins").find(owner, name)
        except KeyError:
            unused = importlib.import_module("minigrad.compat.unused_imports").stand_in(owner, name)
            if unused is not None:
                return unused
            raise AttributeError(f"minigrad lacks {owner.replace('.compat', '')}.{name}") from None
        return vars(sys.modules[owner]).setdefault(name, value)

    return find
