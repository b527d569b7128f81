"""Times ONNX Runtime's WebGPU provider and PyTorch on CUDA, and judges what they computed."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import numpy_helper

from benchmarks.measure import seconds
from opverify.errors import OpverifyError
from opverify.formats.onnx_model import to_model
from opverify.oracle.core.operator import Operator
from opverify.oracle.judging.judge import judge
from opverify.service.workers.executors.ort_session import open_session, runtime
from opverify.types.dtypes import NUMPY_DTYPES, Array

_MOST_CONSTANT_ELEMENTS = 16
_WARM_UP_SECONDS = 0.5


@dataclass
class PeerTime:
    microseconds: float
    status: str
    """The verdict on its output."""
    host_ms: float | None = None


def time_onnxruntime(operator: Operator, through_host: bool = False) -> PeerTime | None:
    """The better of its two layouts; None if it refuses the case."""
    node = operator.node
    model = to_model(node.case, node.attributes, operator.outputs)
    feeds = {f"input{n}": tensor.numpy() for n, tensor in enumerate(node.inputs) if tensor is not None}
    # As in a real model, shapes, axes and the like are constants.
    for name in [name for name, array in feeds.items() if array.size <= _MOST_CONSTANT_ELEMENTS and name != "input0"]:
        model.graph.initializer.append(numpy_helper.from_array(feeds.pop(name), name))
        model.graph.input.remove(next(each for each in model.graph.input if each.name == name))
    times = []
    for layout in ("NCHW", "NHWC"):
        try:
            session = open_session(model.SerializeToString(), "webgpu", optimise=True, preferredLayout=layout)
            times.append(_time_session(session, operator, feeds, through_host))
        except (OpverifyError, runtime().capi.onnxruntime_pybind11_state.Fail, RuntimeError):
            continue
    if not times:
        return None
    best = min(times, key=lambda each: each.microseconds)
    best.host_ms = min(each.host_ms for each in times if each.host_ms) if through_host else None
    return best


def _time_session(session: Any, operator: Operator, feeds: dict[str, Array], through_host: bool) -> PeerTime:
    ort = runtime()

    def on_device(array: Array) -> Any:
        value = session.create_ortvalue_from_shape_and_type(list(array.shape), array.dtype.type, "webgpu")
        ort.copy_tensors([ort.OrtValue.ortvalue_from_numpy(np.array(array))], [value])
        return value

    binding = session.io_binding()
    results = [np.zeros(each.shape, NUMPY_DTYPES[each.dtype]) for each in operator.outputs]
    inputs = {name: on_device(array) for name, array in feeds.items()}
    outputs = [on_device(each) for each in results]
    for name, value in inputs.items():
        binding.bind_ortvalue_input(name, value)
    for n, value in enumerate(outputs):
        binding.bind_ortvalue_output(f"output{n}", value)
    fence_on_device = on_device(np.zeros(4, np.float32))
    fence_on_host = ort.OrtValue.ortvalue_from_numpy(np.zeros(4, np.float32))

    def batch(runs: int) -> float:
        started = time.perf_counter()
        for _ in range(runs):
            session.run_with_iobinding(binding)
        # Reading anything back waits for all the work before it.
        ort.copy_tensors([fence_on_device], [fence_on_host])
        return time.perf_counter() - started

    microseconds = _seconds_per_run(batch) * 1e6
    on_host = [ort.OrtValue.ortvalue_from_numpy(each) for each in results]
    ort.copy_tensors(outputs, on_host)
    status = judge(operator, [value.numpy() for value in on_host]).status
    host_ms = seconds(lambda: session.run(None, feeds), 3) * 1e3 if through_host else None
    return PeerTime(microseconds, status, host_ms)


def _seconds_per_run(batch: Callable[[int], float]) -> float:
    """From the difference between a long batch and a short one, which cancels the cost of waiting for the device."""
    # The same warming up as the built-in kernels get: an idle GPU has dropped its clocks.
    warm_at = time.monotonic() + _WARM_UP_SECONDS
    while time.monotonic() < warm_at:
        batch(4)
    is_quick = batch(2) < 0.02
    extra_runs = 60 if is_quick else 3
    return statistics.median((batch(2 + extra_runs) - batch(2)) / extra_runs for _ in range(3))


def time_torch(operator: Operator) -> PeerTime | None:
    """None without PyTorch and CUDA."""
    try:
        import torch
        from triton.testing import do_bench
    except ImportError:
        return None
    if not torch.cuda.is_available():
        return None
    call = _torch_call(torch, operator)
    status = judge(operator, [call().cpu().numpy()]).status
    return PeerTime(do_bench(call, return_mode="median") * 1e3, status)


def _torch_call(torch: Any, operator: Operator) -> Callable[[], Any]:
    node, functional = operator.node, torch.nn.functional
    x, attributes = torch.tensor(node.input(0).numpy(), device="cuda"), node.attributes
    if node.op == "GlobalMaxPool":
        return lambda: x.amax((2, 3), keepdim=True)
    if node.op == "MaxUnpool":
        # PyTorch counts within each plane.
        plane = int(np.prod(operator.outputs[0].shape[2:]))
        indices = torch.tensor(node.input(1).numpy() % plane, device="cuda")
        return lambda: functional.max_unpool2d(x, indices, attributes["kernel_shape"], attributes["strides"])
    if node.op == "Pad":
        _, _, top, left, _, _, bottom, right = node.input(1).numpy().tolist()
        return lambda: functional.pad(x, (left, right, top, bottom), attributes["mode"])
    options: dict[str, Any] = {"size": operator.outputs[0].shape[2:], "mode": "nearest"}
    if attributes["mode"] != "nearest":
        options["mode"] = ("bi" if x.ndim == 4 else "tri") + attributes["mode"]
        options["align_corners"] = attributes["coordinate_transformation_mode"] == "align_corners"
        options["antialias"] = bool(attributes["antialias"])
    return lambda: functional.interpolate(x, **options)
