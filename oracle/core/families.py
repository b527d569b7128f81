"""Finds the modules of the operator families, which register what they hold when they are imported."""

import pkgutil
from importlib import import_module
from importlib.util import find_spec


def import_families(parent: str, part: str = "") -> None:
    """Imports the modules in each family under `parent`, or those in the `part` of each family that has one."""
    for family in _children(parent):
        package = f"{family}.{part}" if part else family
        if find_spec(package) is not None:
            for module in _children(package):
                import_module(module)


def _children(package: str) -> list[str]:
    return [found.name for found in pkgutil.iter_modules(import_module(package).__path__, f"{package}.")]
