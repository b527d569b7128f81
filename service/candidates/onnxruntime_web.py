"""--with onnxruntime-web."""

from collections.abc import Iterable
from copy import copy
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from opverify.caching import cached_property
from opverify.errors import CandidateError, RuntimeUnavailable, Unsupported
from opverify.service.browser.ort_build import OnnxRuntimeWebSpec, find_build
from opverify.service.browser.ort_requests import Placement, WebModel, feeds_for_page, node_request
from opverify.service.browser.outcome import Outcome
from opverify.service.browser.page import Page
from opverify.service.browser.worked_ahead import WorkedAhead
from opverify.service.candidates.graph_runtime import ComingNode, GraphRuntime
from opverify.service.candidates.in_page import PageCandidate
from opverify.service.workers.executors.ort_session import classify
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.tensor import Tensor, TensorType


class OnnxRuntimeWeb(PageCandidate, GraphRuntime):
    is_distant = True
    _placement: Placement = "provider"

    def __init__(self, spec: OnnxRuntimeWebSpec, page: Page) -> None:
        super().__init__(find_build(spec), page)
        self._worked_ahead = WorkedAhead(page, self._number)

    @cached_property
    def fallback(self) -> "OnnxRuntimeWeb | None":
        if not self._library.needs_gpu:
            return None
        cpu = copy(self)
        cpu.name, cpu._placement = f"{self.name}, left to the CPU", "cpu"
        return cpu

    def run_model(
        self, model: str | bytes, inputs: dict[str, Any], *, optimise: bool, extra_seconds: float = 0
    ) -> list[Any]:
        if isinstance(model, str):
            whole = WebModel.of(onnx.load(model, load_external_data=False), Path(model).parent)
        else:
            whole = WebModel.of(onnx.load_model_from_string(model))
        return self._arrays(self._ask(whole.request(feeds_for_page(inputs), "any", optimise), extra_seconds))

    def work_ahead(self, nodes: Iterable[ComingNode]) -> bool:
        return self._worked_ahead.run(
            takewhile(lambda node: not self._lacks_float16_for(node.case, node.outputs), nodes)
        )

    def save_optimised(self, file: Path, target: Path) -> None:
        raise Unsupported("onnxruntime-web cannot write out its optimised graph")

    def _try_out(self) -> None:
        zero = np.zeros(1, np.float32)
        try:
            self._run(Case(op="Neg", opset=13, inputs=[Tensor.from_numpy(zero)]), [TensorType.of(zero)])
        except (Unsupported, CandidateError) as problem:
            raise RuntimeUnavailable(f"{self.name} does not start: {problem}") from None

    def _run(self, case: Case, outputs: list[TensorType]) -> list[Array]:
        if self._lacks_float16_for(case, outputs):
            # JSEP would try all the same, and its shader would not compile.
            raise Unsupported("this browser's GPU has no float16 (shader-f16)")
        outcome = self._worked_ahead.find(case, outputs, self._placement)
        return self._arrays(outcome or self._ask(node_request(case, outputs, self._placement)))

    def _lacks_float16_for(self, case: Case, outputs: list[TensorType]) -> bool:
        device = self._page.connect().device if self._library.needs_gpu and self._placement != "cpu" else None
        needs_float16 = any(each is not None and each.dtype == "float16" for each in [*case.inputs, *outputs])
        return needs_float16 and device is not None and "shader-f16" not in device.features

    def _arrays(self, outcome: Outcome) -> list[Array]:
        if (problem := outcome.problem) and problem.kind in ("not_opened", "not_run"):
            raise classify(Exception(problem.message), was_running=problem.kind == "not_run")
        return outcome.arrays()
