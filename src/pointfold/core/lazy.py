"""Package attributes that are imported on first use, so that importing a package does not import PyTorch."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def create_lazy_attributes(
    package_name: str, submodules: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return the module-level `__getattr__` and `__dir__` of the package `package_name`.

    `submodules` maps each attribute name to the module that defines it, relative to the package.
    """
    namespace = vars(sys.modules[package_name])

    def get_attribute(name: str) -> Any:
        if name not in submodules:
            raise AttributeError(f"module {package_name!r} has no attribute {name!r}")
        namespace[name] = getattr(import_module(f"{package_name}.{submodules[name]}"), name)
        return namespace[name]

    def list_attributes() -> list[str]:
        return sorted({*namespace, *submodules})

    return get_attribute, list_attributes
