"""Written .jsonc files hold only what ONNX Runtime Web's schema and runner take, and read back the same."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opverify import Tensor
from opverify.errors import Unsupported
from opverify.formats import ort_web, read_text
from opverify.formats.onnx_model import to_model
from opverify.oracle.core.operator import operators, resolve
from opverify.oracle.judging.judge import audit
from tests.support import cases, f32, i64, node


def written(case):
    operator = resolve(case)
    expected = [Tensor.from_numpy(answer.rounded()) for answer in operator.answers()]
    return ort_web.write(case, to_model(case, operator.node.attributes, operator.outputs), expected)


def as_javascript_reads(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_int=lambda digits: int(float(digits)), parse_constant=refuse)


def read_back(text):
    (entry,) = read_text(json.dumps(as_javascript_reads(text)).encode(), Path("case.jsonc"))
    return entry.case


@settings(max_examples=300)
@given(st.sampled_from(list(operators())).flatmap(cases))
def test_a_file_has_only_the_fields_of_the_schema_and_reads_back(case):
    try:
        text = written(case)
    except Unsupported:
        return
    (group,) = as_javascript_reads(text)
    assert set(group) == {"name", "operator", "opset", "attributes", "cases"}
    assert {each["type"].removesuffix("s") for each in group["attributes"]} <= {"int", "float", "string"}
    assert isinstance(group["cases"][0]["name"], str)
    again = read_back(text)
    assert again.op == case.op
    for first, second in zip(case.inputs, again.inputs, strict=True):
        assert (first is None) == (second is None)
        if first is not None:
            np.testing.assert_array_equal(first.numpy(), second.numpy(), strict=True)
    assert audit(resolve(again)) is None


def test_large_integers_keep_their_digits():
    values = [2**63 - 1, -(2**53) - 1, 7]
    assert read_back(written(node("Identity", i64(values)))).expected[0].numpy().tolist() == values


def test_the_readings_of_a_case_survive_and_those_of_the_runtime_are_not_added():
    case = node("Resize", f32([[1, 2]]), None, f32([1, 2]))
    assert read_back(written(case)).readings == []
    case.readings = ["unit_scale_skips_axis"]
    assert read_back(written(case)).readings == case.readings


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (node("ConstantOfShape", i64([2]), value=Tensor.from_numpy(f32([3]))), "no tensor attributes"),
        (node("Cast", f32([1]), to=16), "no bfloat16"),
        (node("Slice", f32([1]), opset=9, starts=[0], ends=[2**63 - 1]), "attribute ends"),
    ],
)
def test_what_the_runner_would_throw_on_is_not_written(case, reason):
    with pytest.raises(Unsupported, match=reason):
        written(case)
