"""Operators outside ONNX's default domain."""

import json

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from opverify import Case, InvalidCase, NotCovered
from opverify.formats.onnx_model import to_model
from opverify.oracle.core import operator as registry
from opverify.oracle.core.answer import Answer
from opverify.oracle.judging.judge import judge
from opverify.spec.contrib import SCHEMAS_FILE
from opverify.spec.schemas import NEWEST_OPSET, completed_name, find_schema, qualified_name, versions
from scripts.read_contrib_schemas import installed
from tests.support import assert_refused

CONTRIB = json.loads(SCHEMAS_FILE.read_text())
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
        if op in CONTRIB:
            continue
        for opset in range(opsets[0], opsets[-1] + 1):
            schema = find_schema(op, opset)
            assert qualified_name(schema) == op
            assert schema.since_version == onnx.defs.get_schema(schema.name, opset, schema.domain).since_version


def test_a_name_belongs_to_its_domain_which_counts_its_own_opsets():
    assert find_schema("ai.onnx.Gelu", None) is find_schema("Gelu", None)
    with pytest.raises(InvalidCase, match="unknown operator"):
        find_schema("Binariser", None)
    with pytest.raises(InvalidCase, match=r"is in ai\.onnx\.ml"):
        find_schema("Binarizer", None)
    with pytest.raises(InvalidCase, match="outside 1 to"):
        find_schema(CASE.op, NEWEST_OPSET)
    for op in CASE.op, "ai.onnx.ml.Gelu", "com.microsoft.Tokenizer":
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


def test_the_stored_schemas_are_those_of_onnx_runtime():
    assert installed(set(CONTRIB)) == CONTRIB
    schema = find_schema("com.microsoft.MatMulNBits", None)
    assert schema.attributes["bits"].default_value.i == 4
    assert schema.attributes["K"].required
    assert (schema.min_input, schema.max_input) == (3, 6)


def test_a_domain_becomes_the_beginning_of_the_name():
    given = Case(op="Gelu", domain="com.microsoft", inputs=[X])
    assert given.op == "com.microsoft.Gelu"
    assert Case.model_validate_json(given.model_dump_json()).op == given.op
    assert [Case(op="Gelu", domain=domain, inputs=[X]).op for domain in ("", "ai.onnx")] == ["Gelu", "Gelu"]
    with pytest.raises(ValueError, match="is not in domain"):
        Case(op="com.microsoft.Gelu", domain="ai.onnx", inputs=[X])
    assert_refused(Case(op="MatMulNBits", inputs=[X]), "domain", "is in com.microsoft")


def test_a_bare_name_is_completed_only_where_one_domain_has_it():
    assert completed_name("MatMulNBits") == "com.microsoft.MatMulNBits"
    assert [completed_name(op) for op in ("Attention", "Relu", "Nonsense")] == ["Attention", "Relu", "Nonsense"]


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["Y", "Indexes"], "Indices"), (["Indices", "Y"], "in this order"), (["Indices"], "always has the output Y")],
)
def test_outputs_that_no_node_can_have_are_refused(names, cause):
    case = Case(op="MaxPool", attributes={"kernel_shape": [1]}, inputs=[X[None]], output_names=names)
    assert_refused(case, "output_names", cause)
