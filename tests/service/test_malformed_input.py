"""Nonsense goes in; only clear refusals may come out. EFFORT multiplies the counts."""

import copy
import json
import random
import tomllib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import schemathesis
from hypothesis import given, settings
from hypothesis.errors import Unsatisfiable
from onnx import TensorProto
from onnx.helper import make_tensor_type_proto
from schemathesis.checks import not_a_server_error

from opverify import Case, Device, InvalidCase, Unsupported
from opverify.errors import CandidateError
from opverify.formats import collect, load_cases, read_text
from opverify.gpu.codegen.registry import build_program
from opverify.oracle.core.limits import Limits
from opverify.oracle.core.operator import operators, resolve
from opverify.oracle.generation.generator import CaseGenerator, Excluded
from opverify.oracle.judging.judge import audit, judge
from opverify.service.candidates.kernel_folder import KernelFolder
from opverify.service.cli import main
from opverify.service.model.inputs import given_inputs
from opverify.service.reports.export import export_case
from opverify.service.reports.report import Report, read_baseline
from opverify.types import wire
from opverify.types.request import VerifyRequest
from opverify.types.run import Result
from tests.conftest import serving
from tests.library.test_hugging_face import CONVENTIONS, MANIFEST, document, hub_file, shaped, valued
from tests.support import EFFORT, ROOT

SMALL = Limits(max_case_bytes=1 << 22, max_elements=1 << 18, max_work=10**7)
ODD = [None, True, 0, 1, -1, 2, 3, -2, 9, 0.5, 2**31, 2**63 - 1, -(2**63), 10**30, 1e-40, 1e38, 1e308]
ODD += ["", "NaN", "-Infinity", "x", "float16", "int64", "bool", "uint4", "float8_e5m2", "com.microsoft"]
ODD += ["\ud800", [], [0], [-1, 1], [[]], {}, {"$ref": "#"}]


def mutated(original, generator):
    """With one to three values replaced, removed, repeated or moved."""
    changed = copy.deepcopy(original)
    for _ in range(generator.randint(1, 3)):
        places, stack = [], [changed]
        while stack:
            holder = stack.pop()
            keys = list(holder) if isinstance(holder, dict) else range(min(len(holder), 6))
            places += [(holder, key) for key in keys]
            stack += [holder[key] for key in keys if isinstance(holder[key], dict | list)]
        if not places:
            break
        (holder, key), (other, other_key), how = generator.choice(places), generator.choice(places), generator.random()
        if how < 0.15:
            del holder[key]
        elif how < 0.25 and isinstance(holder, list):
            holder.append(copy.deepcopy(holder[key]))
        elif how < 0.35:
            holder[key] = copy.deepcopy(other[other_key])
        else:
            is_number = type(holder[key]) in (int, float) and how < 0.8
            holder[key] = copy.deepcopy(generator.choice(ODD[2:17] if is_number else ODD))
    return changed


def damaged(content, generator):
    start = generator.randrange(len(content))
    return (
        content[:start]
        + generator.randbytes(generator.randint(0, 3))
        + content[start + generator.choice([0, 1, 4, 10**6]) :]
    )


def use(case):
    """Everything short of the GPU. A refusal is fine; any other exception fails the test."""
    with suppress(InvalidCase, Unsupported):
        operator = resolve(case, SMALL)
        if audit(operator) is None:
            outputs = [answer.rounded() for answer in operator.answers()]
            verdict = judge(operator, outputs)
            # A recurrence is judged from its own previous row, and one that has overflowed cannot be quantised.
            has_overflowed = verdict.readings == ["undefined_result"] and np.isinf(outputs[0]).any()
            assert verdict.status == "pass" or has_overflowed, case
            build_program(operator, Device(id="none", name="baseline"))
        return True
    return False


def use_entries(entries):
    return sum(use(entry.case) for entry in entries if isinstance(entry.case, Case))


@pytest.mark.parametrize("op", operators())
def test_mutated_cases_of_every_operator(op):
    generator, accepted = random.Random(op), 0
    for _ in range(100 * EFFORT):
        with suppress(InvalidCase, Excluded):
            drawn = (
                operators()[op].draw(CaseGenerator(op, generator.randint)).model_dump(mode="json", exclude_none=True)
            )
            for tensor in filter(None, drawn["inputs"]):
                # Listed values would pin the shape, and nearly every mutation would stop at that.
                if len(tensor.get("values", [])) > 16:
                    tensor["generate"] = {"kind": "cycle", "values": tensor.pop("values")[:5]}
            accepted += use(wire.from_json(Case, json.dumps(mutated(drawn, generator))))
    assert accepted


def spoilt(original, generator):
    """A document's text twice: with other values, and with damaged bytes."""
    return json.dumps(mutated(original, generator)).encode(), damaged(json.dumps(original).encode(), generator)


def use_text(content):
    with suppress(InvalidCase):
        return use_entries(read_text(content, Path("case.json")))
    return 0


@pytest.mark.parametrize(
    ("op", "name"),
    [
        ("Pad", "constant_with_a_value"),
        ("DequantizeLinear", "dequantizelinear_int4_blocks_float16"),
        ("QuantizeLinear", "quantizelinear_uint4_odd_count_float32"),
        ("LSTM", "lstm_bidirectional_with_peepholes"),
        ("Attention", "masked_with_past_and_scores_float16"),
        ("com.microsoft.GroupQueryAttention", "packed_rotary_decode"),
        ("com.microsoft.MatMulNBits", "n_bits_2_float_zero_points"),
        ("com.microsoft.GatherBlockQuantized", "gather_float8_one_scale"),
    ],
)
def test_mutated_files_of_every_format(op, name, tmp_path):
    generator, (case,) = random.Random(name), [each for each in load_cases(op=op) if each.name == name]
    export_case(tmp_path / "case", case, Result(position=0, name=name, op=op), None)
    documents = [json.loads(file.read_text()) for file in sorted((tmp_path / "case").glob("case.json*"))]
    body = wire.to_safetensors(case, "case")
    protobufs = {file: file.read_bytes() for file in sorted((tmp_path / "case" / "onnx").rglob("*.*"))}
    accepted = 0
    for _ in range(50 * EFFORT):
        accepted += sum(map(use_text, spoilt(generator.choice(documents), generator)))
        with suppress(InvalidCase):
            accepted += use(wire.from_safetensors(VerifyRequest, damaged(body, generator), "case"))
        file = generator.choice(list(protobufs))
        file.write_bytes(damaged(protobufs[file], generator))
        accepted += use_entries(collect([tmp_path / "case" / "onnx"]).entries)
        file.write_bytes(protobufs[file])
    assert accepted


def test_mutated_hugging_face_files():
    generator, noise = random.Random(0), {"kind": "fillFloat32", "sinStep": 0.3, "cosStep": 0.7}
    weights = {"aT": shaped(1, 16, data=noise), "bT": shaped(2, 1, 8, dtype="uint8"), "scalesT": valued([1, 2])}
    heads = {"queryT": shaped(1, 2, 4, data=noise), "keyT": shaped(1, 3, 4), "valueT": shaped(1, 3, 4)}
    documents = [
        hub_file() | {"op": "Resize"},
        document("com.microsoft.MatMulNBits", weights, {"yT": shaped(1, 2)}, attrs={"K": 16, "N": 2, "block_size": 16}),
        document("com.microsoft.MultiHeadAttention", heads, {"outputT": shaped(1, 2, 4)}, attrs={"num_heads": 2}),
        *(document(op, inputs, outputs, **fields) for op, inputs, outputs, fields in CONVENTIONS.values()),
    ]
    texts = [json.dumps(each).encode() for each in documents]
    assert all(map(use_text, texts))
    for text in texts * 15 * EFFORT:
        for content in spoilt(json.loads(text), generator):
            use_text(content)


def test_mutated_manifests(tmp_path):
    generator, accepted = random.Random(0), 0
    cases = document(None, {"first": valued([1]), "second": valued([5])}, {"difference": valued([4])})
    (tmp_path / "test.json").write_text(json.dumps(cases))
    for _ in range(50 * EFFORT):
        for content in spoilt(MANIFEST, generator):
            (tmp_path / "manifest.json").write_bytes(content)
            accepted += use_entries(collect([tmp_path]).entries)
    assert accepted


@pytest.mark.parametrize("op", ["Pad", "Attention", "com.microsoft.MatMulNBits"])
def test_mutated_kernel_folders(op, tmp_path):
    assert main(["init", op, str(tmp_path / "kernel")]) == 0
    file, generator, rendered = tmp_path / "kernel" / "kernel.toml", random.Random(op), 0
    operator, manifest = resolve(load_cases(op=op)[0]), tomllib.loads(file.read_text())
    for _ in range(15 * EFFORT):
        # With these separators JSON's objects are TOML's inline tables.
        lines = [
            f"{key} = {json.dumps(value, separators=(', ', ' = '))}"
            for key, value in mutated(manifest, generator).items()
        ]
        content = "\n".join(lines).encode()
        for each in (content, damaged(content, generator)):
            file.write_bytes(each)
            with suppress(InvalidCase, Unsupported, CandidateError):
                rendered += bool(KernelFolder(file.parent).render(operator))
    assert rendered


def test_mutated_baselines(tmp_path):
    released, file, generator = ROOT / "tests" / "released" / "baseline.json", tmp_path / "b.json", random.Random(0)
    results, reports = read_baseline(released), []
    for _ in range(100 * EFFORT):
        for content in spoilt(json.loads(released.read_text()), generator):
            file.write_bytes(content)
            with suppress(InvalidCase):
                report = Report(results, strict=False, baseline=read_baseline(file))
                reports += [report.json(), report.junit(), report.markdown()]
    assert reports


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damaged_inputs_of_a_model(save, tmp_path):
    file, generator = tmp_path / "inputs.npz", random.Random(0)
    save(file, x=np.arange(40, dtype=np.float32))
    content, declared = file.read_bytes(), {"x": make_tensor_type_proto(TensorProto.FLOAT, ["n"]).tensor_type}
    for _ in range(200 * EFFORT):
        file.write_bytes(damaged(content, generator))
        with suppress(InvalidCase):
            assert given_inputs(file, declared, {})["x"].tolist() == list(range(40))


def test_schemathesis_finds_no_server_error(tmp_path):
    with serving(tmp_path, max_case_bytes="4MiB", max_elements=1 << 18, max_run_cases=20, case_timeout=20) as capped:
        run = capped.post("/v1/runs", json={"op": "Pad"}).json()["id"]
        schema = schemathesis.openapi.from_url(f"{capped.url}/openapi.json")
        calls = []
        for operation in (each.ok() for each in schema.get_all_operations()):
            for mode in schemathesis.GenerationMode:

                @settings(max_examples=5 * EFFORT)
                @given(operation.as_strategy(generation_mode=mode))
                def call(case):
                    # A made-up id would end every call at its 404.
                    if "run" in (case.path_parameters or {}) and case.method != "DELETE" and len(calls) % 2:
                        case.path_parameters["run"] = run
                    calls.append(case.method)
                    case.call_and_validate(checks=[not_a_server_error], timeout=60)

                with suppress(Unsatisfiable):
                    call()
        assert len(calls) > 100
        assert capped.get("/healthz").is_success


@pytest.mark.parametrize("name", [b"Pad", b"input0", b"mode"])
def test_a_name_that_is_not_utf8_is_refused(name, tmp_path):
    export_case(tmp_path / "case", load_cases(op="Pad")[1], Result(position=0, name="pad", op="Pad"), None)
    file = tmp_path / "case" / "onnx" / "model.onnx"
    file.write_bytes(file.read_bytes().replace(name, b"\xff" + name[1:]))
    with pytest.raises(InvalidCase, match="is not UTF-8"):
        load_cases(file.parent)
