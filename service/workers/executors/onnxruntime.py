"""Runs single nodes and whole models with one provider of ONNX Runtime."""

from importlib.metadata import version

import numpy as np

from opverify.errors import RuntimeUnavailable, Unsupported
from opverify.formats.onnx_model import to_model
from opverify.service.workers.executors.ort_session import open_session, run_session, runtime
from opverify.spec.attributes import resolve_attributes
from opverify.spec.schemas import find_schema
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.tensor import Tensor, TensorType


class OnnxRuntimeExecutor:
    def __init__(self, provider: str) -> None:
        self._provider = provider
        # A provider that cannot start at all must not look like one that refuses every case.
        zero = np.zeros(1, np.float32)
        try:
            self.compute(Case(op="Neg", opset=13, inputs=[Tensor.from_numpy(zero)]), [TensorType.of(zero)])
        except RuntimeUnavailable:
            raise
        except Unsupported as problem:
            advice = "; it needs a real GPU or a recent lavapipe (Mesa 22 is too old)" if provider == "webgpu" else ""
            raise RuntimeUnavailable(f"ONNX Runtime's {provider} provider does not start{advice}: {problem}") from None

    def describe(self) -> str:
        plugin = f" {version('onnxruntime-ep-webgpu')}" if self._provider == "webgpu" else ""
        return f"onnxruntime {runtime().__version__} {self._provider}{plugin}"

    def compute(self, case: Case, outputs: list[TensorType]) -> list[Array]:
        model = to_model(case, resolve_attributes(find_schema(case.op, case.opset), case.attributes), outputs)
        for output in model.graph.output:
            # The runtime must work the shape out for itself.
            output.type.tensor_type.ClearField("shape")
        feeds = {f"input{n}": tensor.numpy() for n, tensor in enumerate(case.inputs) if tensor is not None}
        # Kept until the next is open: with its last session the provider would drop its device and shaders.
        self._session = open_session(model.SerializeToString(), self._provider)
        return run_session(self._session, feeds)

    def run_model(self, path: str, feeds: dict[str, Array], optimise: bool) -> list[Array]:
        """As an application would: nodes that the provider lacks run on the CPU."""
        return run_session(open_session(path, self._provider, optimise, fallback=True), feeds)
