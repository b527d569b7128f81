"""Faults that one device hides: an assumed size of subgroup, and a missing barrier."""

from contextlib import closing

import numpy as np
import pytest

from opverify import Program
from opverify.gpu.runtime.job import Job, JobOutcome
from opverify.gpu.runtime.races import look_for_races
from opverify.gpu.runtime.runner import Runner
from opverify.gpu.runtime.wgsl.emulation import Emulation
from opverify.gpu.runtime.wgsl.module import read
from opverify.oracle.core.operator import resolve
from opverify.service.browser.gpus import PageGpus
from opverify.service.browser.headless import HeadlessPage
from opverify.service.candidates.computed_here import ComputedHere
from opverify.service.reports.coverage import Coverage
from opverify.service.settings import Settings
from opverify.service.verification.engine import Engine
from opverify.service.workers.gpu_host import make_job
from opverify.types.candidate import ProgramSpec
from opverify.types.tensor import TensorType
from tests.gpu.test_user_programs import verdict_of
from tests.support import i64, node

ROW = 128
ROWS = node("ReduceSum", np.arange(3 * ROW, dtype=np.uint32).reshape(3, ROW) ** 2, i64([1]))
PLACE = "@builtin(subgroup_size) size: u32, @builtin(subgroup_invocation_id) lane: u32, @builtin(subgroup_id) id: u32"


def row_sums(body, size=ROW, inputs="", before="", sizes=None):
    """A workgroup for each row. The body's first line is line 8."""
    wgsl = f"""{"enable subgroups;" if "subgroup" in body + inputs else ""}
        @group(0) @binding(0) var<storage> x: array<u32>;
        @group(0) @binding(1) var<storage, read_write> y: array<u32>;
        @group(0) @binding(2) var<storage, read_write> scratch: array<u32>;
        var<workgroup> part: array<u32, {ROW}>; var<workgroup> total: atomic<u32>; {before}
        @compute @workgroup_size({size}) fn main(@builtin(local_invocation_index) i: u32,
          @builtin(workgroup_id) row: vec3u, {inputs}) {{ let mine = x[row.x * {ROW}u + i];
        {body} }}"""
    return Program(
        buffers=[
            {"name": "x", "role": "input", "tensor": 0, "size": 12 * ROW},
            {"name": "y", "role": "output", "tensor": 0, "size": 12},
            {"name": "scratch", "role": "scratch", "size": 12 * ROW},
        ],
        passes=[{"wgsl": wgsl, "bindings": ["x", "y", "scratch"], "workgroups": (3, 1, 1)}],
        subgroup_sizes=sizes,
    )


STORE = "workgroupBarrier(); if i == 0u { y[row.x] = atomicLoad(&total); }"


def led_by(condition, sum_of_lanes="let sum = subgroupAdd(mine);"):
    return f"{sum_of_lanes} if {condition} {{ atomicAdd(&total, sum); }} {STORE}"


def outcomes(verdict):
    return {run.size: run.ok for run in verdict.subgroups}


def test_a_right_subgroup_kernel_passes_at_every_size(engine):
    verdict = verdict_of(engine, row_sums(led_by("lane == 0u"), "16, 8", PLACE), ROWS, time=True)
    assert (verdict.status, verdict.warnings, verdict.compilers) == ("pass", [], ["tint", "naga"])
    assert outcomes(verdict) == dict.fromkeys([4, 8, 16, 32, 64, 128], True)
    assert sum(not run.emulated for run in verdict.subgroups) >= 3
    assert verdict.timing.kernel_us > 0


BUTTERFLY = "var sum = mine; for (var by = 1u; by < min(size, 16u); by *= 2u) { sum += subgroupShuffleXor(sum, by); }"


# The first subgroup adds the sums of all, which it can if it has a lane for each.
IN_TWO_LEVELS = (
    """var sum = subgroupAdd(mine); if lane == 0u { part[id] = sum; } workgroupBarrier();
    if (id == 0u) {
      let own = part[lane];
      sum = subgroupAdd(own);
      if subgroupElect() { atomicAdd(&total, sum); } else { sum = 0u; }
    }"""
    + STORE
)


@pytest.mark.parametrize(
    ("body", "assumed"),
    [
        (led_by("i % 8u == 0u"), "of 8 lanes"),
        (led_by("i % 32u == 0u"), "of 32 lanes"),
        (led_by("subgroupElect()", BUTTERFLY), "of at most 16 lanes"),
        (IN_TWO_LEVELS, "of at least 16 lanes"),
    ],
    ids=["8", "32", "at most", "at least"],
)
def test_an_assumed_size_is_named(engine, body, assumed):
    verdict = verdict_of(engine, row_sums(body, inputs=PLACE), ROWS)
    assert (verdict.status, verdict.diagnosis[0].cause) == ("fail", "assumes_subgroup_size")
    assert assumed in verdict.diagnosis[0].detail
    assert len(verdict.subgroups) == 6
    assert assumed in Coverage([verdict]).lines[-1]


def test_where_only_outputs_travel_they_are_those_of_the_worst_size(engine):
    candidate = engine.candidates.open(ProgramSpec(program=row_sums(led_by("i % 8u == 0u"), inputs=PLACE)))
    verdict = engine.evaluate(ComputedHere(candidate, engine.gpus.pick(None)).submission(ROWS)).verdict
    assert (verdict.status, verdict.diagnosis[0].cause) == ("fail", "assumes_subgroup_size")


def test_a_program_may_say_which_sizes_it_is_for(engine):
    body = led_by("i % 32u == 0u")
    verdict = verdict_of(engine, row_sums(body, inputs=PLACE, sizes=[32]), ROWS)
    assert (verdict.status, outcomes(verdict)) == ("pass", {32: True})
    verdict = verdict_of(engine, row_sums(body, inputs=PLACE, sizes=[8]), ROWS)
    assert (verdict.status, outcomes(verdict)) == ("fail", {8: False})
    assert "assumes_subgroup_size" not in [each.cause for each in verdict.diagnosis]


def test_sizes_that_cannot_be_emulated_are_named(engine):
    body = led_by("lane == 0u", "var sum = 0u; for (var k = id; k <= id; k++) { sum = subgroupAdd(mine); }")
    verdict = verdict_of(engine, row_sums(body, inputs=PLACE), ROWS)
    assert (verdict.status, [each.cause for each in verdict.warnings]) == ("pass", ["subgroup_sizes_left_out"])
    assert "128" in verdict.warnings[0].detail
    assert verdict_of(engine, row_sums(body, inputs=PLACE, sizes=[128]), ROWS).status == "unsupported"


CALLS = [
    *(f"subgroup{name}(v)" for name in ("Add", "InclusiveAdd", "ExclusiveAdd", "Min", "Max", "And", "Or", "Xor")),
    *(f"subgroup{name}(v | 1u)" for name in ("Mul", "InclusiveMul", "ExclusiveMul")),
    *("subgroupBroadcast(v, 2)", "subgroupBroadcastFirst(v)", "subgroupShuffle(v, v % 4u)", "subgroupShuffleXor(v, 3)"),
    "select(0u, subgroupShuffleUp(v, 1u), lane > 0u)",
    "select(0u, subgroupShuffleDown(v, 1u), lane % 4u < 3u)",
    *("quadBroadcast(v, 1)", "quadSwapX(v)", "quadSwapY(v)", "quadSwapDiagonal(v)"),
    *("subgroupBallot(v % 3u == 0u).x", "u32(subgroupAll(i < 10u))", "u32(subgroupAny(i == 9u))"),
    *("u32(subgroupElect())", "size", "lane", "id", "count"),
    *("u32(subgroupMax(vec3(f32(i))).z)", "u32(subgroupAdd(vec2(f16(i))).y)", "u32(-subgroupMin(-i32(i)))"),
]


def test_emulated_subgroups_give_what_real_ones_do(engine):
    invocations = 20  # The last subgroup has idle lanes.
    stores = " ".join(f"y[{number * invocations}u + i] = {call};" for number, call in enumerate(CALLS))
    wgsl = f"""enable subgroups, f16; @group(0) @binding(0) var<storage, read_write> y: array<u32>;
        @compute @workgroup_size({invocations})
        fn main(@builtin(local_invocation_index) i: u32, @builtin(num_subgroups) count: u32, {PLACE}) {{
        let v = i * 2654435761u + 7u; {stores} }}"""
    output = TensorType(dtype="uint32", shape=(len(CALLS), invocations))

    def run(shader, lanes):
        buffers = [{"name": "y", "role": "output", "tensor": 0, "size": output.nbytes}]
        given = Program(buffers=buffers, passes=[{"wgsl": shader, "bindings": ["y"], "workgroups": (1, 1, 1)}])
        outcome = engine.gpus.run(engine.gpus.lavapipe_with(lanes), Job(given, {}, [output], is_users=True))
        return dict(zip(CALLS, outcome.outputs[0].numpy().tolist(), strict=True))

    assert run(Emulation(read(wgsl), engine.candidates.tint.accepts).at(8), lanes=4) == run(wgsl, lanes=8)


def halving(barrier):
    return f"""part[i] = mine; workgroupBarrier();
        for (var reach = 64u; reach > 0u; reach /= 2u) {{ if i < reach {{ part[i] += part[i + reach]; }} {barrier} }}
        if i == 0u {{ y[row.x] = part[0]; }}"""


def gathering(store, load, barrier):
    """The last invocation adds, which suits a driver that runs them in order."""
    return f"""{store} = mine; {barrier}
        if i == 127u {{ var sum = 0u; for (var k = 0u; k < 128u; k++) {{ sum += {load}; }} y[row.x] = sum; }}"""


def broadcasting(barrier, load="shared_sum.value"):
    return f"""atomicAdd(&total, mine); workgroupBarrier(); if i == 0u {{ shared_sum = Sum(atomicLoad(&total)); }}
        {barrier} let sum = {load}; if i == 100u {{ y[row.x] = sum; }}"""


SUM = "struct Sum { value: u32 } var<workgroup> shared_sum: Sum;"
LOCKSTEP = (
    halving("workgroupBarrier();")
    .replace("reach > 0u", "reach > 2u")
    .replace("if i == 0u {", "if i < 2u { part[i] += part[i + 2u]; } if i == 0u { part[0] += part[1];")
)
IN_SCRATCH = "scratch[row.x * 128u + i]", "scratch[row.x * 128u + k]"
RACES = {
    "in a loop": (halving(""), "line 9 of pass 0 reads part["),
    "left to lockstep": (LOCKSTEP, "writes at line 10"),
    "before gathering": (
        gathering("part[i]", "part[k]", ""),
        "reads part[0], which another invocation writes at line 8",
    ),
    "in a buffer": (gathering(*IN_SCRATCH, ""), "line 9 of pass 0 reads scratch[0]"),
    "after one has written": (broadcasting(""), "reads shared_sum.value"),
}
NO_RACES = {
    "halving": halving("workgroupBarrier();"),
    "in a buffer": gathering(*IN_SCRATCH, "storageBarrier();"),
    "a uniform load": broadcasting("", "workgroupUniformLoad(&shared_sum).value"),
    "all store one value": "atomicAdd(&total, mine); workgroupBarrier(); shared_sum.value = atomicLoad(&total);"
    "y[row.x] = shared_sum.value;",
    "a racing value is dropped": "part[i] = mine; atomicAdd(&total, select(mine, part[127u - i], i > 500u));" + STORE,
}


@pytest.mark.parametrize("name", RACES)
def test_a_missing_barrier_fails_and_is_named(engine, name):
    body, detail = RACES[name]
    verdict = verdict_of(engine, row_sums(body, before=SUM), ROWS)
    assert (verdict.status, verdict.diagnosis[0].cause) == ("fail", "missing_barrier")
    assert detail in verdict.diagnosis[0].detail


@pytest.mark.parametrize("name", NO_RACES)
def test_a_kernel_that_is_right_in_any_order_passes(engine, name):
    verdict = verdict_of(engine, row_sums(NO_RACES[name], "8, 4, 4", before=SUM), ROWS)
    assert (verdict.status, verdict.warnings) == ("pass", [])


def test_another_fault_is_not_blamed_on_a_barrier(engine):
    verdict = verdict_of(engine, row_sums(halving("workgroupBarrier();").replace("64u", "32u")), ROWS)
    assert verdict.status == "fail"
    assert "missing_barrier" not in [each.cause for each in verdict.diagnosis]


@pytest.mark.parametrize(
    ("barrier", "causes"), [("", ["missing_barrier"]), ("_ = workgroupUniformLoad(&part[9]);", [])]
)
def test_a_race_within_one_subgroup_is_a_warning(engine, barrier, causes):
    body = f"""var sum = 0u; for (var k = i; k < 128u; k += 2u) {{ sum += x[row.x * 128u + k]; }}
        part[i] = sum; {barrier} y[row.x] = part[0] + part[1];"""
    verdict = verdict_of(engine, row_sums(body, size=2), ROWS)
    assert (verdict.status, [each.cause for each in verdict.warnings]) == ("pass", causes)


def test_on_a_gpu_a_race_that_no_order_shows_is_a_warning(engine):
    runner = Runner(engine.gpus.pick(None))
    runner.info = runner.info.model_copy(update={"software": False})
    body = "part[i] = mine; y[row.x] = select(7u, part[127u - i], i > 500u);"
    job = make_job(resolve(ROWS), row_sums(body))
    with runner.load(job) as loaded:
        outcome = JobOutcome(loaded.run())
    look_for_races(runner, job, outcome)
    assert [each.cause for each in outcome.remarks] == ["missing_barrier"]


def test_the_same_faults_are_named_in_chromium():
    settings = Settings(device="chromium")
    with closing(HeadlessPage(settings)) as page, closing(Engine(settings, PageGpus(page, "chromium"))) as own:
        page.invite("tests", 0)
        verdict = verdict_of(own, row_sums(led_by("lane == 0u"), inputs=PLACE, sizes=[4, 32]), ROWS)
        assert (verdict.status, verdict.compilers) == ("pass", ["tint", "browser"]), verdict.message
        verdict = verdict_of(own, row_sums(led_by("i % 32u == 0u"), inputs=PLACE, sizes=[4, 32]), ROWS)
        assert "of at least 32 lanes" in verdict.diagnosis[0].detail
        body, detail = RACES["after one has written"]
        assert detail in verdict_of(own, row_sums(body, before=SUM), ROWS).diagnosis[0].detail
