"""Compares --repair with auto_convert_mixed_precision: python -m benchmarks.model_repairs FOLDER NAME ...

FOLDER/NAME.onnx is a float32 model; benchmarks/model_exports.py writes three. The peer is in onnxconverter-common.
"""

import io
import json
import os
import tempfile
from argparse import ArgumentParser
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any
from unittest import mock

import onnx
import onnxruntime
from onnxconverter_common import auto_mixed_precision, float16
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from benchmarks.measure import header, row
from benchmarks.model_zoo import in_float16, model_file
from opverify.oracle.core.limits import DEFAULT_LIMITS
from opverify.service.cli import main as opverify
from opverify.service.model.measures import relative_error
from opverify.service.model.scenario import Scenario
from opverify.service.model.stored import Model
from opverify.service.reports.model import percent
from opverify.service.workers.executors.ort_session import open_session
from opverify.types.dtypes import Array
from opverify.types.model import ModelReport

_PEERS_GOAL = 0.01
"""The relative error that the peer is asked for. --repair stops at about the same."""


def checked(file: Path, provider: str, *flags: str) -> ModelReport:
    written = file.with_suffix(".json")
    flags = (*flags, "--with", f"onnxruntime:{provider}", "--out", str(file.parent))
    with redirect_stdout(io.StringIO()):
        opverify(["model", str(file), "--rank", "0", "--no-store", "--json", str(written), *flags])
    return ModelReport.model_validate(json.loads(written.read_text())["model"])


def by_bisection(model: onnx.ModelProto, provider: str) -> tuple[onnx.ModelProto, int]:
    """The peer's model, and how many nodes it keeps in float32. It is made to try its models on `provider`."""
    inputs = Scenario(Model(model, Path(), DEFAULT_LIMITS), None, {}, 0).passes[0].inputs

    def is_close(exact: list[Array], actual: list[Array]) -> bool:
        return all(relative_error(*pair, "float32") <= _PEERS_GOAL for pair in zip(actual, exact, strict=True))

    def session(content: bytes, *_: Any, **__: Any) -> Any:
        with mock.patch.object(onnxruntime, "InferenceSession", real_session):
            return open_session(content, provider, optimise=True, fallback=True)

    real_session = onnxruntime.InferenceSession
    with (
        redirect_stdout(io.StringIO()),
        mock.patch.object(onnxruntime, "InferenceSession", session),
        # The peer's own converter leaves Casts that no runtime loads, so it gets the one that made the broken model.
        mock.patch.object(float16, "convert_float_to_float16", wraps=convert_float_to_float16) as convert,
    ):
        converted = auto_mixed_precision.auto_convert_mixed_precision(model, inputs, is_close, keep_io_types=True)
    return converted, len(convert.call_args.kwargs["node_block_list"])


def _processor_seconds() -> float:
    """Of this process, and of the workers that have ended."""
    return sum(os.times()[:4])


def _repair_row(original: onnx.ModelProto, file: Path, provider: str) -> tuple[object, ...]:
    onnx.save(in_float16(original), file)
    started = _processor_seconds()
    report = checked(file, provider, "--repair", str(file.with_name("mended.onnx")))
    seconds, repair = _processor_seconds() - started, report.repair
    errors = " to ".join(map(percent, repair.fresh_errors)) if repair else "not mended"
    return report.cause, repair and len(repair.node_block_list), errors, seconds


def _bisection_row(original: onnx.ModelProto, file: Path, provider: str) -> tuple[object, ...]:
    started = _processor_seconds()
    converted, count = by_bisection(original, provider)
    seconds, sorting = _processor_seconds() - started, OnnxModel(converted)
    sorting.topological_sort()
    onnx.save(sorting.model, file)
    report = checked(file, provider, "--seed", "1")
    return report.cause, count, percent(report.outputs[0].relative_error), seconds


_WAYS = {"repair": _repair_row, "bisection": _bisection_row}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--by", nargs="+", choices=_WAYS, default=list(_WAYS))
    parser.add_argument("--provider", choices=["cpu", "webgpu"], default="cpu")
    options = parser.parse_args()
    header("model", "by", "verdict", "nodes in float32", "error on fresh inputs", "processor s")
    for name in options.names:
        for way in options.by:
            with tempfile.TemporaryDirectory() as scratch:
                original = onnx.load(model_file(name, options.folder))
                row(name, way, *_WAYS[way](original, Path(scratch, "model.onnx"), options.provider))


if __name__ == "__main__":
    main()
