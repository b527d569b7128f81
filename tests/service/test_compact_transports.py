"""The compact dtypes on every way in and out, with element counts that leave the last byte partly empty."""

import base64
import json
import shlex
import sys

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from opverify import Client, InvalidCase, Tensor, load_cases
from opverify.formats import onnx_folder
from opverify.formats.onnx_model import to_model
from opverify.oracle.core.operator import resolve
from opverify.service.candidates.starting_files import STARTERS
from opverify.types.dtypes import COMPACT_DTYPES
from opverify.types.packing import every_value
from opverify.types.wire import from_json, from_safetensors
from tests.service.test_candidates import FUNCTION, PROGRAM, verdicts
from tests.service.test_runs import submitted
from tests.support import i64, node


def copy_of(dtype, count=7):
    return node("Reshape", np.resize(every_value(dtype)[3::-1], count), i64([-1, 1]))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("int4", 8),
        ("uint2", -1),
        ("float4e2m1", 8),
        ("float4e2m1", "NaN"),
        ("float8e4m3fn", 465),
        ("float8e4m3fn", "Infinity"),
        ("float8e8m0", 0),
    ],
)
def test_a_value_that_the_dtype_cannot_hold_is_refused(dtype, value):
    with pytest.raises(InvalidCase, match="fit"):
        from_json(Tensor, json.dumps({"dtype": dtype, "shape": [1], "values": [value]}))


def test_padding_is_ignored_and_a_missing_byte_is_not():
    def read(content):
        return from_json(Tensor, f'{{"dtype":"int4","shape":[3],"base64":"{base64.b64encode(content).decode()}"}}')

    assert read(b"\x8f\x57").numpy().tolist() == [-1, -8, 7]
    with pytest.raises(InvalidCase, match="needs 2"):
        read(b"\x8f")


def test_safetensors_own_float8_is_read():
    array = np.array([1.5, -448], ml_dtypes.float8_e4m3fn)
    body = safetensors.numpy.save({"x": array}, {"t": '{"dtype":"float8e4m3fn","shape":[2],"ref":"x"}'})
    assert from_safetensors(Tensor, body, "t").numpy().tolist() == [1.5, -448]


def test_json_lists_one_number_for_each_element(server):
    x = {"dtype": "float32", "shape": [3], "values": [-9.5, 2.5, 7]}
    inputs = [x, x | {"shape": [], "values": [1]}, {"dtype": "int4", "shape": [], "values": [1]}]
    reply = server.post("/v1/oracle", json={"op": "QuantizeLinear", "inputs": inputs}).json()
    assert reply["outputs"] == [{"dtype": "int4", "shape": [3], "values": [-8, 3, 7]}]


@pytest.mark.parametrize("dtype", COMPACT_DTYPES)
def test_the_client_sends_and_gets_arrays(dtype, server):
    case = copy_of(dtype, 4099)
    with Client(server.url) as client:
        (y,) = client.oracle(case)
        assert Tensor.from_numpy(y.ravel()) == case.inputs[0]
        assert [client.verify(case, outputs=[each]).status for each in (y, np.roll(y, 1))] == ["pass", "fail"]


def test_the_run_store_keeps_them_for_the_dashboard(server):
    case = copy_of("int4", 3).model_dump(mode="json", exclude_defaults=True)
    run = submitted(server, {"case": case, "outputs": [{"dtype": "int4", "shape": [3, 1], "values": [3, 2, -8]}]})
    result = f"/v1/runs/{run}/results/0"
    drawn = [server.get(f"{result}/heatmaps/{name}").json()["values"] for name in ("oracle0", "actual0")]
    assert drawn == [[3, 2, 1], [3, 2, -8]]
    assert server.get(f"{result}/inputs/0").content == b"\x23\x01"


@pytest.mark.parametrize("dtype", COMPACT_DTYPES)
def test_an_onnx_folder_holds_them(dtype, tmp_path):
    case = copy_of(dtype)
    operator = resolve(case)
    expected = [Tensor.from_numpy(operator.answers()[0].rounded())]
    onnx_folder.write(tmp_path, to_model(case, operator.node.attributes, operator.outputs), case.inputs, expected)
    (again,) = load_cases(tmp_path)
    assert (again.inputs, again.expected) == (case.inputs, expected)


@pytest.mark.parametrize("kind", ["command", "python", "folder"])
def test_a_users_kernel_gets_and_gives_them(kind, engine, tmp_path):
    file = tmp_path / "kernel.py"
    file.write_text(PROGRAM if kind == "command" else FUNCTION)
    specs = {
        "command": f"command:{shlex.join([sys.executable, str(file)])}",
        "python": f"python:{file}:reshape",
        "folder": STARTERS / "Reshape",
    }
    found = verdicts(engine, specs[kind], *map(copy_of, COMPACT_DTYPES))
    assert [each.status for each in found] == ["pass"] * len(COMPACT_DTYPES)


# Writes the first COUNT nibbles one by one, and so leaves the rest of the word as it was.
NIBBLES = """
@group(0) @binding(0) var<storage, read> x: u32;
@group(0) @binding(1) var<storage, read_write> y: u32;
@compute @workgroup_size(1) fn main() { y = insertBits(y, x, 0u, 4u * COUNTu); }
"""


@pytest.mark.parametrize(("written", "causes"), [(7, []), (5, ["unwritten_output"])])
def test_padding_need_not_be_written_but_every_element_must(written, causes, engine, tmp_path):
    passes = '[[passes]]\nwgsl = "nibbles.wgsl"\nbindings = ["data", "reshaped"]\nworkgroups = "[1]"\n'
    (tmp_path / "kernel.toml").write_text(f'op = "Reshape"\n{passes}')
    (tmp_path / "nibbles.wgsl").write_text(NIBBLES.replace("COUNT", str(written)))
    (verdict,) = verdicts(engine, tmp_path, copy_of("uint4"))
    assert (verdict.status, verdict.warnings) == ("fail" if causes else "pass", [])
    assert [each.cause for each in verdict.diagnosis][:1] == causes
    assert all("2 elements" in each.detail for each in verdict.diagnosis[:1])
