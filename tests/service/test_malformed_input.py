"""Nonsense goes in; only clear refusals may come out. EFFORT multiplies the counts."""

import copy
import json
import random
from contextlib import suppress
from pathlib import Path

import pytest
import schemathesis
from hypothesis import given, settings
from hypothesis.errors import Unsatisfiable
from schemathesis.checks import not_a_server_error

from opverify import Case, Device, InvalidCase, Unsupported
from opverify.formats import collect, load_cases, read_text
from opverify.gpu.codegen.registry import build_program
from opverify.oracle.core.limits import Limits
from opverify.oracle.core.operator import operators, resolve
from opverify.oracle.generation.generator import CaseGenerator, Excluded
from opverify.oracle.judging.judge import audit, judge
from opverify.service.reports.export import export_case
from opverify.types import wire
from opverify.types.request import VerifyRequest
from opverify.types.run import Result
from tests.conftest import serving
from tests.library.test_hugging_face import hub_file
from tests.support import EFFORT, SEEDS

SMALL = Limits(max_case_bytes=1 << 22, max_elements=1 << 18, max_work=10**7)
ODD = [None, True, 0, 1, -1, 2, 3, -2, 9, 0.5, 2**31, 2**63 - 1, -(2**63), 10**30, 1e-40, 1e38, 1e308]
ODD += ["", "NaN", "-Infinity", "x", "float16", "int64", "bool", "\ud800", [], [0], [-1, 1], [[]], {}, {"$ref": "#"}]


def mutated(document, generator):
    """With one to three values replaced, removed, repeated or moved."""
    document = copy.deepcopy(document)
    for _ in range(generator.randint(1, 3)):
        places, stack = [], [document]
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
    return document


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
            assert judge(operator, outputs).status == "pass", case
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
            document = (
                operators()[op].draw(CaseGenerator(op, generator.randint)).model_dump(mode="json", exclude_none=True)
            )
            for tensor in filter(None, document["inputs"]):
                # Listed values would pin the shape, and nearly every mutation would stop at that.
                if len(tensor.get("values", [])) > 16:
                    tensor["generate"] = {"kind": "cycle", "values": tensor.pop("values")[:5]}
            accepted += use(wire.from_json(Case, json.dumps(mutated(document, generator))))
    assert accepted


def test_mutated_files_of_every_format(tmp_path):
    generator, (pad, _) = random.Random(0), load_cases(SEEDS, "Pad")
    export_case(tmp_path / "case", pad, Result(position=0, name="pad", op="Pad"), None)
    documents = [json.loads((tmp_path / "case" / name).read_text()) for name in ("case.json", "case.jsonc")]
    documents.append(hub_file() | {"op": "Resize"})
    body = wire.to_safetensors(pad, "case")
    protobufs = {file: file.read_bytes() for file in sorted((tmp_path / "case" / "onnx").rglob("*.*"))}
    accepted = 0
    for _ in range(400 * EFFORT):
        document = generator.choice(documents)
        for content in (
            json.dumps(mutated(document, generator)).encode(),
            damaged(json.dumps(document).encode(), generator),
        ):
            with suppress(InvalidCase):
                accepted += use_entries(read_text(content, Path("case.json")))
        with suppress(InvalidCase):
            accepted += use(wire.from_safetensors(VerifyRequest, damaged(body, generator), "case"))
        file = generator.choice(list(protobufs))
        file.write_bytes(damaged(protobufs[file], generator))
        accepted += use_entries(collect([tmp_path / "case" / "onnx"]).entries)
        file.write_bytes(protobufs[file])
    assert accepted > 20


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
