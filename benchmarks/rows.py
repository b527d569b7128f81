"""Builds benchmark rows, and gathers those of the families."""

import pkgutil
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

from benchmarks import families
from opverify.types.case import Case


def noise(shape: Sequence[int], dtype: str = "float32", seed: int = 1, **ends: float) -> dict[str, Any]:
    return {"dtype": dtype, "shape": list(shape), "generate": {"kind": "random", "seed": seed, **ends}}


def case(name: str, op: str, inputs: Sequence[Any], opset: int = 19, **attributes: Any) -> Case:
    return Case.model_validate({"name": name, "op": op, "opset": opset, "attributes": attributes, "inputs": inputs})


def fixed_rows(for_cpu: bool = False) -> Iterator[Case]:
    """The fifteen rows on which peers are compared. `for_cpu` cuts those of Resize to batch 1 and 8 channels."""
    for family in ("resampling", "reductions", "windows"):
        yield from import_module(f"{families.__name__}.{family}").fixed_rows(for_cpu)


def family_rows(table: str = "rows") -> Iterator[tuple[str, Case]]:
    """Each model-sized row, after the name of its family. `table` names the families' functions that give them."""
    for module in pkgutil.iter_modules(families.__path__):
        for each in getattr(import_module(f"{families.__name__}.{module.name}"), table, list)():
            yield module.name, each
