"""Computes the nodes that cannot be checked, so that those after them can. Runs in a worker."""

from contextlib import suppress
from typing import Any

import onnx
from onnx.reference import ReferenceEvaluator

from opverify.errors import Unsupported
from opverify.service.workers.executors.ort_session import open_session

_LONGEST_MESSAGE = 300


class StandIn:
    def compute(self, model: bytes, feeds: dict[str, Any]) -> list[Any]:
        # Only ONNX Runtime knows its own domains, but it is an optional extra.
        with suppress(Exception):
            return list(open_session(model, "cpu").run(None, feeds))
        try:
            return list(ReferenceEvaluator(onnx.load_model_from_string(model)).run(None, feeds))
        except Exception as problem:
            raise Unsupported(str(problem)[:_LONGEST_MESSAGE]) from None
