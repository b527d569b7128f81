"""Opens ONNX Runtime sessions that run on one provider and never fall back to another."""

import ctypes
import math
import os
import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from opverify.errors import CandidateError, DeviceLost, NoKernel, OpverifyError, RuntimeUnavailable, Unsupported
from opverify.oracle.core.type_codes import TYPE_CODES
from opverify.types.dtypes import COMPACT_DTYPES, Array
from opverify.types.packing import as_bytes, from_bytes

_INSTALL = 'install opverify with its "onnxruntime" extra'
_BEYOND_NUMPY = {TYPE_CODES[dtype]: dtype for dtype in ("bfloat16", *COMPACT_DTYPES)}
_ONLY_FATAL_LOGS = 4
_LONGEST_MESSAGE = 600
# ONNX Runtime tells its failures apart only by their wording. `classify` is the one place that reads it.
_SIGNS_OF_NO_KERNEL = ("fallback to CPU EP has been explicitly disabled", "IsNodeCompatibleWithProvider")
_SIGNS_OF_A_NEW_OPSET = ("ValidateOpsetForDomain", "Unsupported model IR version")
_SIGNS_OF_A_LOST_DEVICE = ("out of memory", "not enough memory", "is lost")
_SIGN_OF_A_CRASH = re.compile(r"WebGPU device|validation|::at\b|::_M_range_check")
"""The last two are C++ containers that were asked for what they do not hold."""


@cache
def runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
    try:
        import onnxruntime
    except ImportError:
        raise RuntimeUnavailable(f"ONNX Runtime is not installed; {_INSTALL}") from None
    onnxruntime.set_default_logger_severity(_ONLY_FATAL_LOGS)
    return onnxruntime


@cache
def _webgpu_device() -> Any:
    try:
        import onnxruntime_ep_webgpu as plugin
    except ImportError:
        raise RuntimeUnavailable(f"ONNX Runtime's WebGPU provider is not installed; {_INSTALL}") from None
    runtime().register_execution_provider_library("webgpu", plugin.get_library_path())
    for device in runtime().get_ep_devices():
        if device.ep_name == plugin.get_ep_name():
            return device
    raise RuntimeUnavailable("ONNX Runtime's WebGPU provider found no device")


def open_session(
    model: bytes | str, provider: str, optimise: bool = False, fallback: bool = False, **settings: str
) -> Any:
    """Raises Unsupported if the provider does not take the model."""
    options = runtime().SessionOptions()
    if not optimise:
        options.graph_optimization_level = runtime().GraphOptimizationLevel.ORT_DISABLE_ALL
    return _open(model, provider, options, fallback, settings)


def save_optimised(path: str, provider: str, target: Path) -> None:
    """With its fusions. WebGPU's graph keeps the model's own layouts: its other nodes run only within the runtime."""
    options = runtime().SessionOptions()
    if provider != "cpu":
        options.graph_optimization_level = runtime().GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", f"{target.name}.data")
    options.add_session_config_entry("session.disable_prepacking", "1")
    _open(path, provider, options, True, {"preferredLayout": "NCHW"})


def _open(model: bytes | str, provider: str, options: Any, fallback: bool, settings: dict[str, str]) -> Any:
    options.log_severity_level = _ONLY_FATAL_LOGS
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if provider == "webgpu":
        options.add_provider_for_devices([_webgpu_device()], settings)
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "0" if fallback else "1")
    try:
        providers = ["CPUExecutionProvider"] if provider == "cpu" else None
        return runtime().InferenceSession(model, options, providers=providers, enable_fallback=0)
    except Exception as problem:
        raise classify(problem, was_running=False) from None


def run_session(session: Any, feeds: dict[str, Array]) -> list[Array]:
    # Through OrtValues, since the plain call knows only numpy's own dtypes.
    try:
        if any(not each.type.startswith("tensor(") for each in [*session.get_inputs(), *session.get_outputs()]):
            # Only the plain call takes and gives sequences.
            return list(session.run(None, feeds))
        values = {name: _to_value(array) for name, array in feeds.items()}
        return [_from_value(value) for value in session.run_with_ort_values(None, values)]
    except Exception as problem:
        raise classify(problem, was_running=True) from None


def _to_value(array: Array) -> Any:
    array = np.asarray(array, order="C")
    if array.dtype.name not in _BEYOND_NUMPY.values():
        return runtime().OrtValue.ortvalue_from_numpy(array)
    value = runtime().OrtValue.ortvalue_from_shape_and_type(array.shape, TYPE_CODES[array.dtype.name])
    content = bytes(as_bytes(array))
    if len(content) != value.tensor_size_in_bytes():
        raise Unsupported(f"ONNX Runtime does not pack {array.dtype.name} as ONNX does")
    ctypes.memmove(value.data_ptr(), content, len(content))
    return value


def _from_value(value: Any) -> Array:
    if (dtype := _BEYOND_NUMPY.get(value.element_type())) is None:
        return np.asarray(value.numpy())
    content = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return from_bytes(content, dtype, math.prod(value.shape())).reshape(value.shape())


def classify(problem: Exception, was_running: bool) -> OpverifyError:
    """Anything but a crash is a refusal: the runtime has said that it does not do this, and gave no wrong answer."""
    text = " ".join(str(problem).split())
    if any(sign in text for sign in _SIGNS_OF_NO_KERNEL):
        return NoKernel("the provider has no kernel for this operator, opset and dtype")
    if any(sign in text for sign in _SIGNS_OF_A_NEW_OPSET):
        return NoKernel("this version of the runtime does not have the opset yet")
    if any(sign in text.lower() for sign in _SIGNS_OF_A_LOST_DEVICE):
        return DeviceLost(_brief(text))
    if was_running and _SIGN_OF_A_CRASH.search(text):
        return CandidateError(_brief(text))
    return Unsupported(_brief(text))


def _brief(text: str) -> str:
    """The last clause of a message, without the C++ source locations and signatures before it, after any node."""
    without_signatures = re.sub(r"/\S+:\d+ \S+\(.*?\) \[with [^]]*\] ", "", text)
    # onnxruntime-web is built with clang, which writes signatures in its own way.
    without_signatures = re.sub(
        r"ERROR_MESSAGE: /\S+:\d+ .*?\w\(.*?\)(?: const)? ", "ERROR_MESSAGE: ", without_signatures
    )
    clauses = re.split(
        r"ERROR_MESSAGE: | was false\. |\.(?:h|cc):\d+ \w+ (?=[A-Z'])|Status Message: ", without_signatures
    )
    node = re.search(r"while running (\w+) node\. Name:('[^']+') Status Message: ", text)
    return (f"{node[1]} {node[2]}: {clauses[-1]}" if node else clauses[-1])[:_LONGEST_MESSAGE]
