"""Lets a package load a name on first use: scikit-learn alone takes a second to import."""

import importlib
import sys
from collections.abc import Callable
from typing import Any


def on_first_use(package: str, **homes: str) -> Callable[[str], Any]:
    """Return a package's `__getattr__`. `homes` gives each name's module, which may be itself."""

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(f".{homes[name]}", package)
        value = module if homes[name] == name else getattr(module, name)
        setattr(sys.modules[package], name, value)
        return value

    return load
