"""ONNX's node tests as folders on disk. The onnx package ships their recipes, not the files."""

import warnings
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases


@cache
def all_node_tests() -> list[Any]:
    with warnings.catch_warnings(action="ignore"):
        return collect_testcases(None)  # type: ignore[arg-type, unused-ignore]


def _single_node_tests() -> list[Any]:
    return [test for test in all_node_tests() if len(nodes := test.model.graph.node) == 1 and not nodes[0].domain]


def _as_proto(value: Any) -> onnx.TensorProto:
    return value if isinstance(value, onnx.TensorProto) else onnx.numpy_helper.from_array(np.asarray(value))


def write_node_tests(op: str, parent: Path) -> int:
    """Lays them out as `onnx.backend.test` does. Returns how many; those with sequences are left out."""
    written = 0
    for test in (each for each in _single_node_tests() if each.model.graph.node[0].op_type == op):
        ((inputs, outputs),) = test.data_sets
        if not all(isinstance(each, np.ndarray | np.generic | onnx.TensorProto) for each in [*inputs, *outputs]):
            continue
        data_set = parent / test.name / "test_data_set_0"
        data_set.mkdir(parents=True)
        onnx.save(test.model, data_set.parent / "model.onnx")
        for role, values in (("input", inputs), ("output", outputs)):
            for position, value in enumerate(values):
                onnx.save_tensor(_as_proto(value), data_set / f"{role}_{position}.pb")
        written += 1
    return written
