"""Computes the nodes that cannot be checked, so that those after them can. Runs in a worker."""

from contextlib import suppress
from typing import Any

import onnx
from onnx.reference import ReferenceEvaluator

from opverify.errors import Unsupported
from opverify.service.candidates.runtimes.ort_session import open_session


class StandIn:
    def compute(self, model: bytes, feeds: dict[str, Any]) -> list[Any]:
        # Only ONNX Runtime knows its own domains, but it is an optional extra.
        with suppress(Exception):
            return list(open_session(model, "cpu").run(None, feeds))
        try:
            return list(ReferenceEvaluator(onnx.load_model_from_string(model)).run(None, feeds))
        except Exception as problem:
            raise Unsupported(str(problem)[:300]) from None
