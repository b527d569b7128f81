"""Operators outside ONNX's default domain, for which ai.onnx.ml stands in."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from opverify import Case, InvalidCase, NotCovered
from opverify.formats.onnx_model import to_model
from opverify.oracle.core import operator as registry
from opverify.oracle.core.answer import Answer
from opverify.oracle.judging.judge import judge
from opverify.spec.schemas import NEWEST_OPSET, find_schema, qualified_name, versions

X = np.float32([[-1, 0.5, 2]])
CASE = Case(op="ai.onnx.ml.Binarizer", attributes={"threshold": 1}, inputs=[X])


class Binarizer(registry.Operator):
    def __init__(self, node):
        super().__init__(node)
        self.x = node.input("X")
        self.outputs = [node.output(self.x.dtype, self.x.shape)]

    def answers(self):
        is_above = self.x.numpy() > self.node.attributes["threshold"]
        return [Answer.whole(self.outputs[0], is_above.astype(self.x.dtype))]

    draw = None


def test_every_definition_is_the_one_that_onnx_finds():
    for op, opsets in versions().items():
        for opset in range(opsets[0], opsets[-1] + 1):
            schema = find_schema(op, opset)
            assert qualified_name(schema) == op
            assert schema.since_version == onnx.defs.get_schema(schema.name, opset, schema.domain).since_version


def test_a_name_belongs_to_its_domain_which_counts_its_own_opsets():
    assert find_schema("ai.onnx.Gelu", None) is find_schema("Gelu", None)
    with pytest.raises(InvalidCase, match="unknown operator"):
        find_schema("Binarizer", None)
    with pytest.raises(InvalidCase, match="outside 1 to"):
        find_schema(CASE.op, NEWEST_OPSET)
    for op in CASE.op, "ai.onnx.ml.Gelu", "com.microsoft.Gelu":
        with pytest.raises(NotCovered):
            registry.resolve(Case(op=op, inputs=[X]))


def test_an_operator_of_another_domain_needs_only_its_class(monkeypatch):
    covered = registry.operators() | {CASE.op: Binarizer}
    monkeypatch.setattr(registry, "operators", lambda: covered)
    operator = registry.resolve(CASE)
    model = to_model(CASE, operator.node.attributes, operator.outputs)
    onnx.checker.check_model(model)
    assert judge(operator, ReferenceEvaluator(model).run(None, {"input0": X})).status == "pass"
    assert judge(operator, [X]).status == "fail"
