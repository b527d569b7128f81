"""--with onnxruntime-web."""

from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from opverify.errors import CandidateError, RuntimeUnavailable, Unsupported
from opverify.formats.onnx_model import fed_inputs
from opverify.service.browser.ort_build import OnnxRuntimeWebSpec, find_build
from opverify.service.browser.ort_requests import Placement, WebModel, check_dtype, feeds_for_page
from opverify.service.browser.outcome import Outcome
from opverify.service.browser.page import Page
from opverify.service.candidates.graph_runtime import GraphRuntime
from opverify.service.candidates.in_page import PageCandidate
from opverify.service.workers.executors.onnxruntime import one_node_model
from opverify.service.workers.executors.ort_session import classify
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.tensor import Tensor, TensorType


class OnnxRuntimeWeb(PageCandidate, GraphRuntime):
    _placement: Placement = "provider"

    def __init__(self, spec: OnnxRuntimeWebSpec, page: Page) -> None:
        super().__init__(find_build(spec), page)

    @cached_property
    def fallback(self) -> "OnnxRuntimeWeb | None":
        if not self._library.needs_gpu:
            return None
        cpu = copy(self)
        cpu.name, cpu._placement = f"{self.name}, left to the CPU", "cpu"
        return cpu

    def run_model(self, model: str | bytes, inputs: dict[str, Any], *, optimise: bool) -> list[Any]:
        if isinstance(model, str):
            whole = WebModel.of(onnx.load(model, load_external_data=False), Path(model).parent)
        else:
            whole = WebModel.of(onnx.load_model_from_string(model))
        return self._arrays(self._ask(whole.request(feeds_for_page(inputs), "any", optimise)))

    def save_optimised(self, file: Path, target: Path) -> None:
        raise Unsupported("onnxruntime-web cannot write out its optimised graph")

    def _try_out(self) -> None:
        zero = np.zeros(1, np.float32)
        try:
            self._run(Case(op="Neg", opset=13, inputs=[Tensor.from_numpy(zero)]), [TensorType.of(zero)])
        except (Unsupported, CandidateError) as problem:
            raise RuntimeUnavailable(f"{self.name} does not start: {problem}") from None

    def _run(self, case: Case, outputs: list[TensorType]) -> list[Array]:
        for output in outputs:
            check_dtype(output.dtype)
        feeds = feeds_for_page({name: tensor.numpy() for name, tensor in fed_inputs(case).items()})
        return self._arrays(self._ask(WebModel.of(one_node_model(case, outputs)).request(feeds, self._placement)))

    def _arrays(self, outcome: Outcome) -> list[Array]:
        if (problem := outcome.problem) and problem.kind in ("not_opened", "not_run"):
            raise classify(Exception(problem.message), was_running=problem.kind == "not_run")
        return outcome.arrays()
