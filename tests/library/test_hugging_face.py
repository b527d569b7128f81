"""Hugging Face's test.json files. The cases here are written for these tests, in that collection's conventions."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opverify import InvalidCase, NotCovered, load_cases
from opverify.formats import collect, read_text
from opverify.formats.hugging_face.names import positions
from opverify.oracle.core.operator import operators, resolve
from opverify.oracle.judging.judge import audit, judge
from opverify.spec.schemas import find_schema
from opverify.types.candidate import OutputsSpec
from opverify.types.request import Submission
from tests.library.test_formats import load
from tests.support import right


def hub_file(**changes):
    case = {
        "name": "twice",
        "attrs": {"mode": "nearest"},
        "inputs": {
            "x": {"dtype": "float32", "shape": [2], "data": {"kind": "values", "values": {"$ref": "#/fixtureArrays/a"}}}
        },
        "outputs": {"y": {"dtype": "float32", "shape": [4], "relTolerance": 0.5}},
        "tolerance": 0.25,
    }
    return {"fixtureArrays": {"a": [1, 2], "self": {"$ref": "#/fixtureArrays/self"}}, "cases": [case | changes]}


def test_test_json(tmp_path):
    (case,) = load(tmp_path, hub_file(), "ai.onnx.Resize/build/webgpu/test.json")
    assert (case.op, case.atol, case.rtol, case.readings) == ("Resize", 0.25, 0.5, [])
    assert right(case).tolist() == [1, 1, 2, 2]


def test_test_json_needs_its_operator_from_somewhere(tmp_path):
    with pytest.raises(InvalidCase, match="--op"):
        load(tmp_path, hub_file(), "test.json")
    assert load_cases(tmp_path / "test.json", op="Resize")[0].op == "Resize"


def test_test_json_fills_an_input_without_data_and_checks_the_declared_output(tmp_path):
    changes = {"inputs": {"x": {"dtype": "float32", "shape": [2]}}, "attrs": {"scales": [3]}}
    (case,) = load(tmp_path, hub_file(**changes) | {"op": "Resize"})
    assert case.inputs[0].numpy().all()
    assert "float32[6]" in audit(resolve(case)).message


@pytest.mark.parametrize(("name", "message"), [("self", "must point to a list"), ("b", "unknown fixture array")])
def test_a_bad_reference_is_refused(name, message, tmp_path):
    text = json.dumps(hub_file() | {"op": "Resize"}).replace("fixtureArrays/a", f"fixtureArrays/{name}")
    with pytest.raises(InvalidCase, match=message):
        load(tmp_path, text.encode())


def shaped(*shape, dtype="float32", **fields):
    return {"dtype": dtype, "shape": shape} | fields


def valued(values, dtype="float32", **fields):
    array = np.array(values, object)
    return shaped(*array.shape, dtype=dtype, data={"kind": "values", "values": array.ravel().tolist()}, **fields)


def document(op, inputs, outputs, **fields):
    return {"op": op, "cases": [{"name": "mine", "inputs": inputs, "outputs": outputs} | fields]}


def read(op, inputs, outputs, **fields):
    (entry,) = read_text(json.dumps(document(op, inputs, outputs, **fields)).encode(), Path("test.json"))
    if isinstance(entry.case, InvalidCase):
        raise entry.case
    return entry.case


def onnx_names(op, side, keys):
    schema = find_schema(op, None)
    formals = schema.inputs if side == "input" else schema.outputs
    placed = positions(schema, side, keys, {})
    return [formals[placed[key]].name for key in keys]


@pytest.mark.parametrize(
    ("op", "side", "keys", "names"),
    [
        ("Softmax", "input", "x", "input"),
        ("Conv", "input", "bias w x", "B W X"),
        ("Gemm", "input", "bias a b", "C A B"),
        ("CastLike", "input", "target x", "target_type input"),
        ("TensorScatter", "input", "past update writeIndices", "past_cache update write_indices"),
        ("Dropout", "output", "mask y", "mask output"),
        ("Concat", "output", "c", "concat_result"),
        ("LSTM", "output", "y_c", "Y_c"),
        ("com.microsoft.FusedConv", "input", "zResidual x w bias", "Z X W B"),
        ("com.microsoft.RotaryEmbedding", "input", "sin cos x positionIds", "sin_cache cos_cache input position_ids"),
        ("com.microsoft.MatMulNBitsMlp", "input", "gateBT gateBiasT", "gate_B gate_bias"),
        ("com.microsoft.MoE", "input", "fc3T fc3BiasT routerT", "fc3_experts_weights fc3_experts_bias router_probs"),
        ("com.microsoft.PagedAttention", "input", "keyCacheT keyT", "key_cache key"),
        ("com.microsoft.PagedAttention", "output", "keyCacheT", "key_cache_out"),
        ("com.microsoft.SparseAttention", "output", "pastValueT pastKeyT", "present_value present_key"),
        ("com.microsoft.SkipLayerNormalization", "output", "residualT invStdT", "input_skip_bias_sum inv_std_var"),
    ],
)
def test_keys_find_their_onnx_names(op, side, keys, names):
    assert onnx_names(op, side, keys.split()) == names.split()


@given(st.sampled_from(sorted(operators())), st.sampled_from(["input", "output"]), st.booleans(), st.data())
def test_any_names_in_camel_case_find_their_places(op, side, is_marked, data):
    schema = find_schema(op, None)
    formals = schema.inputs if side == "input" else schema.outputs
    names = data.draw(st.permutations([formal.name for formal in formals]))[: data.draw(st.integers(0, len(formals)))]
    parts = [name.split("_") for name in names]
    keys = [first.lower() + "".join(map(str.capitalize, rest)) + "T" * is_marked for first, *rest in parts]
    assert onnx_names(op, side, keys) == names


ROW, PAIR = valued([[3, 1, 2]]), valued([1, 2])
# Each pins its outputs, so the oracle agrees only if the case was read as it is meant.
CONVENTIONS = {
    "variadic inputs by their letters": (
        "Concat",
        {"d": valued([3]), "a": valued([1]), "b": valued([2])},
        {"c": valued([1, 2, 3])},
        {"attrs": {"axis": 0}},
    ),
    "variadic outputs by their numbers, with sizes from their shapes": (
        "Split",
        {"input": valued(list(range(12)))},
        {"y10": valued([10, 11])} | {f"y{n}": valued([n]) for n in range(10)},
        {},
    ),
    "an input among the args, and unsigned indices": (
        "TopK",
        {"x": ROW},
        {"indices": valued([[0, 2]], "uint32"), "values": valued([[3, 2]])},
        {"args": {"k": 2}},
    ),
    "one pinned output of two": (
        "TopK",
        {"x": ROW},
        {"values": valued([[3]]), "indices": shaped(1, 1, dtype="uint32")},
        {"args": {"k": 1}},
    ),
    "args in camelCase": (
        "STFT",
        {"signal": valued([[[1], [2], [4]]])},
        {"output": valued([[[[3, 0], [-1, 0]], [[6, 0], [-2, 0]]]], tolerance=1e-6)},
        {"args": {"frameStep": 1, "frameLength": 2}},
    ),
    "args that repeat shapes": (
        "Gemm",
        {"a": ROW, "b": ROW},
        {"y": valued([[14]])},
        {"attrs": {"transB": 1}, "args": {"M": 1, "inFeatures": 3}},
    ),
    "an input among the attrs": ("ReduceSum", {"x": ROW}, {"y": valued([[6]])}, {"attrs": {"axes": [1]}}),
    "a size from the output's shape": (
        "AffineGrid",
        {"theta": valued([[[1, 0, 0], [0, 1, 0]]])},
        {"grid": valued([[[[-0.5, 0], [0.5, 0]]]])},
        {},
    ),
    "a bare value": (
        "ConstantOfShape",
        {"input": valued([2], "uint32")},
        {"output": valued(["-Infinity"] * 2, "float16")},
        {"attrs": {"value": "-Infinity"}},
    ),
    "int64 as text": (
        "Identity",
        {"x": shaped(1, dtype="int64", data={"kind": "constant", "value": "-9007199254740993"})},
        {"y": valued([-9007199254740993], "int64")},
        {},
    ),
    "values too large for float16": (
        "Neg",
        {"x": valued([65519, 65520, -3e38], "float16")},
        {"y": valued([-65504, "-Infinity", "Infinity"], "float16")},
        {},
    ),
    "a dtype that the newest opset has dropped": (
        "ReduceLogSumExp",
        {"x": valued([7, 7, 7], "int32")},
        {"y": valued([8], "int32")},
        {"attrs": {"axes": [0]}},
    ),
    "a side that the user has taken": (
        "ArgMax",
        {"x": valued([1, "NaN", 5])},
        {"y": valued([2], "uint32")},
        {"readings": ["nan_ignored"]},
    ),
    "an output after a gap": (
        "Unique",
        {"x": valued([5, 5, 4])},
        {"y": valued([4, 5]), "counts": valued([1, 2], "uint32")},
        {},
    ),
    "a run of NaNs": (
        "IsNaN",
        {"x": shaped(4, data={"kind": "fillFloat32", "sinStep": 1, "cosStep": 2, "nanStart": 1.0, "nanCount": 2})},
        {"y": valued([0, 1, 1, 0], "bool")},
        {},
    ),
    "fields that choose a kernel": (
        "Clip",
        {"input": PAIR, "min": None, "max": valued(1)},
        {"output": valued([1, 1])},
        {"requires": {"features": ["shader-f16"]}, "tunables": {"TILE_ROWS": 0}, "allowNaN": True},
    ),
}


@pytest.mark.parametrize(("op", "inputs", "outputs", "fields"), CONVENTIONS.values(), ids=CONVENTIONS)
def test_a_convention_is_read_as_it_is_meant(op, inputs, outputs, fields):
    case = read(op, inputs, outputs, **fields)
    assert case.expected is not None
    assert audit(resolve(case)) is None


@pytest.mark.parametrize(
    ("op", "inputs", "fields", "message"),
    [
        ("Clip", {"input": PAIR, "limit": valued(1)}, {}, "unknown input of Clip 'limit'"),
        ("Sub", {"left": PAIR, "right": PAIR}, {}, "manifest.json"),
        ("Clip", {"input": PAIR, "x": PAIR}, {}, "a second time"),
        ("Clip", {"input": PAIR, "min": valued(1)}, {"attrs": {"min": 0}}, "a second time"),
        ("Sum", {"left": PAIR, "right": PAIR}, {}, "the order of"),
        ("Sum", {"a": PAIR, "A": PAIR}, {}, "the order of"),
        ("Elu", {"x": PAIR}, {"args": {"slope": 0.5}}, "'slope' .* its meaning is unknown"),
        ("Elu", {"x": PAIR}, {"args": {"alpha": 2}, "attrs": {"alpha": 3}}, "another value"),
        ("Abs", {"x": shaped(2, data={"kind": "sawtooth"})}, {}, "sawtooth"),
        ("Abs", {"x": shaped(2, data={"kind": "fillFloat32", "sinstep": 1})}, {}, "did you mean 'sinStep'"),
    ],
)
def test_what_could_be_misread_is_refused_with_the_reason(op, inputs, fields, message):
    with pytest.raises(InvalidCase, match=message):
        read(op, inputs, {"y": shaped(2)}, **fields)


@pytest.mark.parametrize(("op", "fields"), [("Abs", {"expectError": "rank"}), ("If", {}), ("SplitToSequence", {})])
def test_a_case_without_an_answer_is_not_covered(op, fields):
    with pytest.raises(NotCovered):
        read(op, {"x": PAIR}, {}, **fields)


def test_unsigned_data_is_not_taken_for_indices():
    with pytest.raises(InvalidCase, match="uint32 is not allowed"):
        resolve(read("Neg", {"x": valued([1], "uint32")}, {"y": shaped(1, dtype="uint32")}))


def test_each_output_has_its_own_tolerance():
    outputs = {"y0": shaped(1, tolerance=0.5), "y1": shaped(1), "y2": shaped(1, relTolerance=0.01)}
    operator = resolve(read("Split", {"input": valued([1, 2, 300])}, outputs))

    def status(*values):
        return judge(operator, [np.float32([value]) for value in values]).status

    assert status(1.4, 2, 302) == "pass"
    assert status(1.6, 2, 300) == status(1, 2.001, 300) == status(1, 2, 304) == "fail"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"atol": 1.0}, "either"),
        ({"output_count": 1, "declared": None}, "there are 2, for 1"),
        ({"expected": [None]}, "there are 1, for 2"),
    ],
)
def test_claims_for_each_output_must_fit_the_outputs(changes, message):
    case = read("Dropout", {"x": PAIR}, {"y": shaped(2, tolerance=0.5), "mask": shaped(2, dtype="bool")})
    with pytest.raises(InvalidCase, match=message):
        audit(resolve(case.model_copy(update=changes)))


def test_one_pinned_output_of_two_is_checked():
    outputs = {"values": shaped(1, 1), "indices": valued([[1]], "uint32")}
    assert "output 1" in audit(resolve(read("TopK", {"x": ROW}, outputs, args={"k": 1}))).message


def test_pinned_values_that_only_their_tolerance_rules_out_are_told_apart():
    def message(value):
        return audit(resolve(read("Exp", {"x": valued([1])}, {"y": valued([value], tolerance=0)}))).message

    assert "within the derived bound" in message(2.718282)
    assert "within the derived bound" not in message(2.72)


@pytest.mark.parametrize(("value", "warnings"), [(2.718282, ["tight_tolerance"]), (2.72, [])])
def test_a_failure_says_if_it_is_due_to_the_tolerance_alone(value, warnings, engine):
    case = read("Exp", {"x": valued([1])}, {"y": shaped(1, tolerance=0)})
    verdict = engine.verify(case, OutputsSpec(outputs=[np.float32([value])])).verdict
    assert (verdict.status, [each.cause for each in verdict.warnings]) == ("fail", warnings)


@pytest.mark.parametrize("data", [None, {"kind": "fillFloat32", "scale": 2}, {"kind": "rotaryCos", "thetaStep": 0.1}])
def test_made_up_data_is_announced_and_held_to_the_derived_bound(data, engine):
    case = read("Sub", dict.fromkeys("ab", shaped(2, data=data)), {"c": valued([7, 7], tolerance=100)})
    verdict = engine.evaluate(Submission(case=case)).verdict
    assert verdict.status == "pass"
    assert [(each.cause, "'a' and 'b'" in each.detail) for each in verdict.warnings] == [("caveat", True)]
    assert judge(resolve(case), [right(case) + np.float32(0.001)]).status == "fail"


MANIFEST = {
    "domain": "ai.onnx",
    "name": "Sub",
    "sinceVersion": 13,
    "inputs": {"first": {"onnx": "B", "dtype": "T"}, "second": {"onnx": "A", "dtype": "T"}},
    "outputs": {"difference": {"onnx": "C"}},
}


@pytest.fixture
def kernel_folder(tmp_path):
    cases = document(None, {"first": valued([1]), "second": valued([5])}, {"difference": valued([4])})
    benchmarks = {"cases": [cases["cases"][0] | {"bench": {}}]}
    for name, content in {"test": cases, "manifest": MANIFEST, "bench": benchmarks}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    return tmp_path


def test_a_manifest_names_the_operator_its_opset_and_its_inputs(kernel_folder):
    found = collect([kernel_folder])
    assert [file.name for file in found.ignored] == ["bench.json", "manifest.json"]
    (entry,) = found.entries
    assert (entry.case.op, entry.case.opset, right(entry.case).tolist()) == ("Sub", 13, [4])


def test_an_upload_has_no_manifest(kernel_folder):
    file = kernel_folder / "test.json"
    (entry,) = read_text(file.read_bytes(), file, "Sub")
    assert isinstance(entry.case, InvalidCase)


def test_a_damaged_manifest_is_named(kernel_folder):
    (kernel_folder / "manifest.json").write_text(json.dumps(MANIFEST)[:-9])
    with pytest.raises(InvalidCase, match=r"manifest\.json: .*not valid JSON"):
        load_cases(kernel_folder / "test.json")
