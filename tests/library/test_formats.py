"""Tensors, generators and case files."""

import json
import math

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opverify import Case, InvalidCase, NotCovered, Tensor, load_cases
from opverify.formats import collect, native
from opverify.oracle.core.operator import resolve
from opverify.oracle.generation.patterns import make_tensor, patterns_for
from opverify.oracle.judging.judge import audit
from opverify.service.reports.export import export_case
from opverify.types import wire
from opverify.types.dtypes import NUMPY_DTYPES, STANDARD_DTYPES
from opverify.types.run import Result
from tests.support import SEEDS, SHARED, cases, needs_shared, right

PAD = {
    "name": "pad",
    "op": "Pad",
    "inputs": [
        {"dtype": "float32", "shape": [2], "values": [1, "NaN"]},
        {"dtype": "int64", "shape": [2], "values": [1, 0]},
    ],
}


def tensor(**fields):
    return wire.from_json(Tensor, json.dumps({"dtype": "float32", "shape": [2]} | fields))


def generated(dtype, count, **recipe):
    return tensor(dtype=dtype, shape=[count], generate=recipe).numpy().tolist()


def load(folder, content, name="case.json"):
    file = folder / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return load_cases(file)


@given(st.sampled_from(list(NUMPY_DTYPES)), st.sampled_from([(), (0, 2), (3, 2), (4097,)]), st.data())
def test_a_tensor_survives_json_and_safetensors(dtype, shape, data):
    array = make_tensor(
        data.draw(st.sampled_from(patterns_for(dtype))), dtype, shape, data.draw(st.integers(0, 9))
    ).numpy()
    case = Case(op="Reshape", inputs=[array, None])
    text = case.model_dump_json()
    assert ("base64" in text) == (array.size > 4096)
    json.loads(text, parse_constant=pytest.fail)
    assert wire.from_json(Case, text) == case
    assert wire.from_safetensors(Case, wire.to_safetensors(case, "case"), "case") == case


def test_arrays_of_any_layout_or_byte_order_keep_their_values():
    array = np.arange(6, dtype=">i4").reshape(2, 3).T
    assert (
        wire.from_safetensors(Tensor, wire.to_safetensors(Tensor.from_numpy(array), "t"), "t").numpy().tolist()
        == array.tolist()
    )


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "exactly one"),
        ({"values": [1, 2], "base64": ""}, "exactly one"),
        ({"values": [1]}, "1 values for a shape of 2"),
        ({"values": [1, None]}, "value 1 is null"),
        ({"values": [[1], [2]]}, "a flat list"),
        ({"values": [1, 1e39]}, "too large for float32"),
        ({"dtype": "uint8", "values": [1, 256]}, "fits uint8"),
        ({"dtype": "int32", "values": [1, 1.5]}, "whole number"),
        ({"dtype": "int64", "values": [1, 1e18]}, "lost digits"),
        ({"base64": "AAAA*AAAAAA="}, "not valid"),
        ({"base64": "AAAA"}, "holds 3 bytes"),
        ({"dtype": "bool", "base64": "AQI="}, "0 or 1"),
        ({"ref": "x"}, "safetensors"),
        ({"dtype": "flaot32", "values": [1, 2]}, "did you mean 'float32'"),
        ({"valeus": [1, 2]}, "did you mean 'values'"),
        ({"shape": [1] * 9, "values": [1]}, "rank 9"),
        ({"generate": {"kind": "gauss"}}, "gauss"),
        ({"generate": {"kind": "random", "sead": 1}}, "did you mean 'seed'"),
    ],
)
def test_a_bad_tensor_is_refused_with_its_cause(fields, cause):
    with pytest.raises(InvalidCase, match=cause):
        tensor(**fields)


def test_other_onnx_types_are_not_covered():
    with pytest.raises(NotCovered):
        tensor(dtype="float6e2m3", values=[1, 2])


def test_generators():
    assert generated("int8", 5, kind="cycle", values=[1, -2]) == [1, -2, 1, -2, 1]
    assert generated("float16", 2, kind="constant", value=1.5) == [1.5, 1.5]
    assert generated("float32", 1, kind="negativeInfinity") == [-math.inf]
    assert generated("float32", 3, kind="linspace", start=-1, end=2) == [-1, 0.5, 2]
    assert generated("int64", 3, kind="linspace", start=2**62, end=2**62 + 2) == [2**62, 2**62 + 1, 2**62 + 2]
    wave = [np.float32(1 + 2 * (math.sin((i + 1) * 0.1) + 0.67 * math.cos((i + 3) * 0.2))) for i in range(4)]
    assert generated("float32", 4, kind="fillFloat32", sinStep=0.1, cosStep=0.2, scale=2, offset=1) == wave
    assert generated("uint8", 9, kind="random", seed=1) == generated("uint8", 9, kind="random", seed=1)
    assert generated("uint8", 9, kind="random", seed=1) != generated("uint8", 9, kind="random", seed=2)
    assert set(generated("int8", 99, kind="random", low=-1, high=1)) == {-1, 0, 1}


CLEAN = json.dumps(PAD, indent=1)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "// a note\n" + CLEAN.replace('"op"', '/* why */ "op"'),
        CLEAN.replace("1,", "1.0,").replace("2\n", "2.0\n"),
        CLEAN.replace('"NaN"', "NaN"),
        CLEAN.replace('"Pad"', '"ai.onnx.Pad"').replace("0\n", "0,\n"),
        f'{{"cases": [{CLEAN}]}}',
        f"[{CLEAN}]",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(text, tmp_path):
    (case,) = load(tmp_path, text.encode(), "größe 測試/fall.json")
    np.testing.assert_array_equal(right(case), [0, 1, np.nan])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"op": "Pad",\n "inputs": [\n  oops]}', "line 3"),
        (CLEAN.encode("utf-16"), "save the file as UTF-8"),
        (b"", "not valid JSON"),
        (b"[" * 5000, "max_nesting"),
        (PAD | {"atoll": 1}, "did you mean 'atol'"),
        ({"caess": [PAD], "op": "Pad"}, "unknown field"),
        ({"version": 1}, "holds no case"),
    ],
)
def test_a_bad_file_is_refused_with_file_place_and_cause(content, message, tmp_path):
    with pytest.raises(InvalidCase, match=message) as refusal:
        load(tmp_path, content)
    assert "case.json" in str(refusal.value)


def test_a_folder_reports_other_json_and_keeps_going_past_a_bad_case(tmp_path):
    (tmp_path / "package.json").write_text('{"name": "mine"}')
    (tmp_path / "cases.json").write_text(json.dumps({"cases": [PAD | {"opset": "x"}, PAD]}))
    (tmp_path / "loop").symlink_to(tmp_path)
    found = collect([tmp_path])
    assert [file.name for file in found.ignored] == ["package.json"]
    assert [type(entry.case) for entry in found.entries] == [InvalidCase, Case]


def test_jsonc_holds_expected_values_to_their_printed_digits_but_not_to_a_ratio(tmp_path):
    def status(expected):
        inputs = [
            {"data": [True, 0.12345], "dims": [2], "type": "float32"},
            {"data": [0, 0], "dims": [2], "type": "int32"},
        ]
        case = {
            "name": "c",
            "inputs": [*inputs, {"data": None, "type": "float32"}],
            "outputs": [inputs[0] | {"data": expected}],
        }
        (read,) = load(tmp_path, [{"name": "g", "operator": "Pad", "cases": [case]}], "pad.jsonc")
        return audit(resolve(read))

    assert status([1, 0.123]) is None
    assert status([1, 0.125]).status == status([-1, 0.123]).status == "error"


def test_external_data_cannot_point_outside_its_folder(tmp_path):
    (tmp_path / "secret").write_bytes(bytes(4))
    folder = tmp_path / "case"
    (folder / "test_data_set_0").mkdir(parents=True)
    weights = onnx.numpy_helper.from_array(np.zeros(1, np.float32), "w")
    onnx.external_data_helper.set_external_data(weights, "../secret")
    weights.ClearField("raw_data")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Identity", ["w"], ["y"])], "g", [], [], [weights])
    (folder / "model.onnx").write_bytes(onnx.helper.make_model(graph).SerializeToString())
    with pytest.raises(InvalidCase, match="outside"):
        load_cases(folder)


@pytest.mark.parametrize("op", ["Resize", "Pad", "MaxUnpool"])
def test_an_exported_case_reads_back_the_same_in_every_format(op, tmp_path_factory):
    # ONNX Runtime Web's format has no other floats, and no integers of 2 bits.
    dtypes = [each for each in (*STANDARD_DTYPES, "int4", "uint4") if each != "bfloat16"]

    @settings(max_examples=25)
    @given(cases(op, dtype=dtypes))
    def check(case):
        folder = tmp_path_factory.mktemp("export") / "finding"
        export_case(folder, case.model_copy(update={"name": "n"}), Result(position=0, name="n", op=op), None)
        read = load_cases(folder)
        assert len(read) == 3
        for each in read:
            assert audit(resolve(each)) is None
            assert right(each).tobytes() == right(case).tobytes()

    check()


@needs_shared
def test_the_original_seeds_load_and_are_what_is_bundled():
    def essence(found):
        return sorted(native.write([case.model_copy(update={"note": None, "source": None})]) for case in found)

    assert essence(load_cases(SHARED / "seeds")) == essence(load_cases(SEEDS))


@pytest.mark.parametrize(
    ("recipe", "message"),
    [({"kind": "Normal"}, "unknown kind 'Normal'; did you mean 'normal'"), ({}, "needs a `kind`")],
)
def test_a_recipe_without_a_known_kind_is_refused_in_plain_words(recipe, message, tmp_path):
    with pytest.raises(InvalidCase, match=message):
        load(tmp_path, {"op": "Abs", "inputs": [{"dtype": "float32", "shape": [1], "generate": recipe}]})
