"""Runs single nodes and whole models with one provider of ONNX Runtime."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from opverify.errors import RuntimeUnavailable, Unsupported
from opverify.formats.onnx_model import fed_inputs, to_model
from opverify.service.workers.executors.ort_session import open_session, run_session, runtime, save_optimised
from opverify.spec.attributes import resolve_attributes
from opverify.spec.schemas import find_schema
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.tensor import Tensor, TensorType


class OnnxRuntimeExecutor:
    def __init__(self, provider: str) -> None:
        self._provider = provider
        self._opened: tuple[str, bool] | None = None
        """The file and the setting of the latest session, if it is of a whole model."""
        # A provider that cannot start at all must not look like one that refuses every case.
        try:
            self._start()
        except RuntimeUnavailable:
            raise
        except Unsupported as problem:
            advice = "; it needs a real GPU or a recent lavapipe (Mesa 22 is too old)" if provider == "webgpu" else ""
            raise RuntimeUnavailable(f"ONNX Runtime's {provider} provider does not start{advice}: {problem}") from None

    def _start(self) -> None:
        """Leaves a tiny session as the latest."""
        zero = np.zeros(1, np.float32)
        self.compute(Case(op="Neg", opset=13, inputs=[Tensor.from_numpy(zero)]), [TensorType.of(zero)])

    def describe(self) -> str:
        plugin = f" {version('onnxruntime-ep-webgpu')}" if self._provider == "webgpu" else ""
        return f"onnxruntime {runtime().__version__} {self._provider}{plugin}"

    def compute(self, case: Case, outputs: list[TensorType]) -> list[Array]:
        model, feeds = _one_node(case, outputs)
        # Kept until the next is open: with its last session the provider would drop its device and shaders.
        self._session, self._opened = open_session(model, self._provider), None
        return run_session(self._session, feeds)

    def compute_on_cpu(self, case: Case, outputs: list[TensorType]) -> list[Array]:
        model, feeds = _one_node(case, outputs)
        return run_session(open_session(model, "cpu"), feeds)

    def run_model(self, model: str | bytes, feeds: dict[str, Array], optimise: bool) -> list[Any]:
        """As an application would: nodes that the provider lacks run on the CPU. A str names a file."""
        opened = (model, optimise) if isinstance(model, str) else None
        if opened is None or opened != self._opened:
            self._session, self._opened = open_session(model, self._provider, optimise, fallback=True), opened
        return run_session(self._session, feeds)

    def save_optimised(self, path: str, target: str) -> None:
        if self._opened:
            # Two sessions of a large model may not fit in memory.
            self._start()
        save_optimised(path, self._provider, Path(target))


def own_model(case: Case, outputs: list[TensorType]) -> onnx.ModelProto:
    model = to_model(case, resolve_attributes(find_schema(case.op, case.opset), case.attributes), outputs)
    for output in model.graph.output:
        # The runtime must work the shape out for itself.
        output.type.tensor_type.ClearField("shape")
    return model


def _one_node(case: Case, outputs: list[TensorType]) -> tuple[bytes, dict[str, Array]]:
    feeds = {name: tensor.numpy() for name, tensor in fed_inputs(case).items()}
    return own_model(case, outputs).SerializeToString(), feeds
