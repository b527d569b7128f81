"""Compares --repair with auto_convert_mixed_precision: python -m benchmarks.model_repairs FOLDER NAME ...

FOLDER/NAME.onnx is a float32 model; benchmarks/model_exports.py writes three. The peer is in onnxconverter-common.
"""

import io
import json
import tempfile
import time
from argparse import ArgumentParser
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any
from unittest import mock

import onnx
import onnxruntime
from onnxconverter_common import auto_mixed_precision, float16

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


def checked(file: Path, *flags: str) -> ModelReport:
    written = file.with_suffix(".json")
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
        mock.patch.object(float16, "convert_float_to_float16", wraps=float16.convert_float_to_float16) as convert,
    ):
        converted = auto_mixed_precision.auto_convert_mixed_precision(model, inputs, is_close, keep_io_types=True)
    return converted, len(convert.call_args.kwargs["node_block_list"])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--provider", choices=["cpu", "webgpu"], default="cpu")
    options = parser.parse_args()
    runtime = "--with", f"onnxruntime:{options.provider}"
    header("model", "by", "cause", "nodes in float32", "error on fresh inputs", "s")
    for name in options.names:
        original = model_file(name, options.folder)
        with tempfile.TemporaryDirectory() as scratch:
            file, out = Path(scratch, "model.onnx"), ("--out", scratch)
            onnx.save(in_float16(onnx.load(original)), file)
            started = time.perf_counter()
            report = checked(file, *runtime, *out, "--repair", str(file.with_name("mended.onnx")))
            seconds, repair = time.perf_counter() - started, report.repair
            errors = " to ".join(map(percent, repair.fresh_errors)) if repair else "not mended"
            row(name, "--repair", report.cause, repair and len(repair.node_block_list), errors, seconds)

            started = time.perf_counter()
            converted, count = by_bisection(onnx.load(original), options.provider)
            seconds = time.perf_counter() - started
            onnx.save(converted, file)
            report = checked(file, *runtime, *out, "--seed", "1")
            row(name, "bisection", report.cause, count, percent(report.outputs[0].relative_error), seconds)


if __name__ == "__main__":
    main()
