"""What browsers refuse does not pass, and what they accept is judged as they would run it."""

import json
from contextlib import closing, suppress

import pytest

from opverify import load_cases
from opverify.errors import TintUnavailable
from opverify.gpu.codegen.registry import build_program
from opverify.oracle.core.operator import resolve
from opverify.service import npm
from opverify.service.settings import Settings
from opverify.service.verification.engine import Engine
from opverify.service.workers.tint import Tint
from opverify.types.program import Binding
from tests.gpu.test_user_programs import CASE, COPY, program, verdict_of
from tests.support import opverify, write_cases


def with_directives(directives, given):
    given.passes[0].wgsl = directives + given.passes[0].wgsl
    return given


def bound_twice():
    given = program(COPY)
    given.passes[0].bindings[2] = Binding(buffer="y", access="read_write")
    return given


EARLY_RETURN = "if i >= 100u { return; } workgroupBarrier(); y[i] = x[i];"
REFUSED = {
    "uniform control flow": program(EARLY_RETURN),
    "cannot be represented": program(COPY + "let infinity = bitcast<f32>(0x7f800000u);"),
    "more than once": bound_twice(),
    "enable subgroups": program("let n = subgroupAdd(1u);" + COPY),
    "mixing": program("if i < 100u && true || false { y[i] = x[i]; }"),
    "'f16'": with_directives("enable f16;", program(COPY + "let infinity = bitcast<vec2h>(0x7c007c00u);")),
    "division by zero": program(COPY + "scratch[0] = i / none;", before="override none = 0u;"),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_browsers_refuse_is_an_error(engine, reason):
    verdict = verdict_of(engine, REFUSED[reason])
    assert (verdict.status, verdict.code, verdict.compilers) == ("error", "refused_by_browsers", [])
    assert reason in verdict.message


def with_inputs(inputs, before, body):
    given = program(body, before)
    given.passes[0].wgsl = given.passes[0].wgsl.replace("id: vec3<u32>)", f"id: vec3<u32>, {inputs})")
    return given


TILE = "var<workgroup> tile: array<vec2u, 70>; struct C { n: array<atomic<u32>, 2>, m: u32 } var<workgroup> c: C;"
VALID = {
    "nested comments": program("/* a /* arrayLength(&y) */ ( */ if i < arrayLength(&y) { y[i] = x[i]; }"),
    "length through a pointer": program("let p = &y; if i < arrayLength(&(*p)) { y[i] = x[i]; }"),
    "length around a comment": program("if i < arrayLength /* ) */ ((&y),) { y[i] = x[i]; }"),
    "a function named arrayLength": program(
        "if i < arrayLength(100u) { y[i] = x[i]; }", before="fn arrayLength(n: u32) -> u32 { return n; }"
    ),
    "float16": with_directives("enable f16;", program("if i < 100u { y[i] = u32(f16(x[i])); }")),
    "a variable is zeroed in each turn": program(
        "for (var k = 0u; k < 2u; k++) { var n: u32; n += x[i % 100u]; if i < 100u { y[i] = n; } }"
    ),
    "workgroup memory starts as zeros": program(
        """atomicAdd(&c.n[1], 1u); tile[i % 64u].y += 1u; workgroupBarrier();
        if i < 100u { y[i] = x[i] + atomicLoad(&c.n[1]) + tile[5].y + tile[69].x + c.m - 65u; }""",
        before=TILE,
    ),
    "entry points that share a struct": with_inputs(
        "place: Place",
        TILE + "struct Place { @builtin(local_invocation_index) local: u32 }"
        "@compute @workgroup_size(1) fn other(place: Place) {}",
        "tile[place.local].x = x[i % 100u]; if i < 100u { y[i] = tile[i % 64u].x; }",
    ),
    "linear indices": with_inputs(
        "@builtin(global_invocation_index) at: u32, @builtin(workgroup_index) group: u32",
        "",
        "if i < 100u { y[at] = x[group * 64u + i % 64u]; }",
    ),
    "a language feature that goes unused": with_directives("requires unrestricted_pointer_parameters;", program(COPY)),
}


@pytest.mark.parametrize("name", VALID)
def test_valid_wgsl_passes(engine, name):
    verdict = verdict_of(engine, VALID[name])
    assert (verdict.status, verdict.warnings, verdict.compilers) == ("pass", [], ["tint", "naga"]), verdict.message


def test_a_write_past_a_length_through_a_pointer_is_still_found(engine):
    verdict = verdict_of(engine, program("let p = &y; if i <= arrayLength(&(*p)) { y[i] = x[i]; }"))
    assert verdict.diagnosis[0].cause == "write_past_end"


def test_what_only_naga_or_the_device_lacks_is_unsupported(engine):
    verdict = verdict_of(engine, program(COPY, before="const BITS = bitcast<u32>(1f);"))
    assert (verdict.status, verdict.code, verdict.compilers) == ("unsupported", "naga_lacks_feature", ["tint"])
    verdict = verdict_of(engine, VALID["float16"], device="baseline")
    assert (verdict.status, "enable f16" in verdict.message) == ("unsupported", True)


@pytest.mark.parametrize("limits", [None, "baseline"])
def test_tint_accepts_the_built_in_shaders_of_every_fixture(engine, limits):
    """In the forms that a GPU gets, and with float16, neither of which the browser's test reaches."""
    device = engine.gpus.pick(limits).model_copy(update={"software": False})
    passes = [(case, step) for case in load_cases() for step in build_program(resolve(case), device).passes]
    refusals = [(case.op, case.name, engine.candidates.tint.refusal(step)) for case, step in passes]
    assert [(op, name, refusal) for op, name, refusal in refusals if refusal] == []


def test_tint_is_asked_once_about_each_shader(engine):
    tint, given = engine.candidates.tint, program(COPY + "// only here")
    before = tint.compiles
    assert [verdict_of(engine, given).status for _ in range(3)] == ["pass"] * 3
    assert tint.compiles == before + 1


def test_a_program_over_http_is_refused(server):
    body = json.loads(CASE.model_dump_json(exclude_none=True))
    reply = server.post("/v1/verify", json=body | {"program": program(EARLY_RETURN).model_dump(mode="json")}).json()
    assert (reply["status"], reply["code"]) == ("error", "refused_by_browsers")
    assert "wgsl:8:" in reply["message"]


def test_without_tint_the_verdict_says_so_unless_it_is_demanded(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CHROMIUM", "none")
    with closing(Engine(Settings())) as own:
        verdict = verdict_of(own, program(COPY))
        assert (verdict.status, verdict.compilers) == ("pass", ["naga"])
        assert [each.cause for each in verdict.warnings] == ["not_checked_for_browsers"]
        verdict = verdict_of(own, program(COPY), require_tint=True)
        assert (verdict.status, verdict.code) == ("error", "tint_unavailable")
        for reason in ("more than once", "enable subgroups"):
            assert verdict_of(own, REFUSED[reason]).code == "refused_by_browsers"

        # A Node.js that cannot load Dawn is no Tint either.
        (tmp_path / "node").write_text("#!/bin/sh\necho 'Error: too old' >&2")
        (tmp_path / "node").chmod(0o755)
        assert "too old" in verdict_of(own, program(COPY)).warnings[0].detail


def test_chromium_stands_in_where_dawn_has_not_been_fetched(monkeypatch):
    monkeypatch.setattr(npm, "installed", lambda *_: None)
    with closing(Tint(Settings())) as tint:
        assert tint.refusal(program(COPY).passes[0]) is None
        for reason in ("uniform control flow", "cannot be represented", "division by zero"):
            assert reason in tint.refusal(REFUSED[reason].passes[0])
        # Whether it has float16 depends on the GPU. It must not call a valid shader invalid for the lack.
        with suppress(TintUnavailable):
            assert tint.refusal(VALID["float16"].passes[0]) is None


def test_the_commands_hold_a_folder_to_tint(tmp_path):
    assert opverify("init", "Reshape", "k", cwd=tmp_path).returncode == 0
    shader = tmp_path / "k" / "reshape.wgsl"
    shader.write_text(shader.read_text().replace("y[i] = x[i];", "workgroupBarrier(); y[i] = x[i];"))
    hunt = "hunt", "Reshape", "--with", "k", "--cases", "2", "--only", "size=small", "--no-store"
    refused = opverify(*hunt, cwd=tmp_path)
    assert (refused.returncode, "reshape.wgsl does not compile with Tint" in refused.stdout) == (1, True)

    without_tint = {"PATH": str(tmp_path), "CHROMIUM": "none"}
    unchecked = opverify(*hunt, cwd=tmp_path, **without_tint)
    assert (unchecked.returncode, unchecked.stdout.count("opverify setup")) == (0, 1)
    case = write_cases(tmp_path / "case.json", CASE)
    demanded = opverify("check", case, "--with", "k", "--tint", "required", cwd=tmp_path, **without_tint)
    assert demanded.returncode == 2
    (line,) = demanded.stderr.splitlines()
    assert "opverify setup" in line
