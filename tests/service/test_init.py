"""`opverify init`: a kernel that passes for the commonly written operators, and a skeleton for all others."""

import random
from contextlib import suppress

import pytest

from opverify import load_cases
from opverify.errors import Unsupported
from opverify.oracle.core.limits import DEFAULT_LIMITS
from opverify.oracle.core.operator import operators, resolve
from opverify.oracle.generation.generator import Excluded
from opverify.service.candidates.browser_rules import check_with_tint, check_without_compiler
from opverify.service.candidates.kernel_folder import KernelFolder
from opverify.service.candidates.starting_files import STARTERS
from opverify.service.cli import main
from opverify.service.hunt.draft import Draft, draw
from opverify.service.hunt.hunt import Plan, hunt
from opverify.types.candidate import ProgramSpec
from tests.support import EFFORT, candidate_named, node, noise

WITH_STARTER = sorted(folder.name for folder in STARTERS.iterdir())


def initialised(op, folder):
    assert main(["init", op, str(folder)]) == 0
    return folder


def judge_of(engine, folder):
    candidate = candidate_named(folder)

    def judge(case):
        submission = candidate.submission(case)
        return engine.verify(submission.case, submission.candidate).verdict

    return judge, candidate.scope


@pytest.mark.parametrize("op", WITH_STARTER)
def test_a_starter_passes_a_hunt_and_the_fixtures_that_it_takes(op, engine, tmp_path):
    judge, scope = judge_of(engine, initialised(op, tmp_path))
    outcome = hunt(Plan(op, seconds=600, cases=24 * EFFORT, only=scope.hunt_only, requires=scope.requires), judge)
    assert not outcome.groups, outcome.groups[0].example.verdict.message
    assert outcome.statuses["pass"] >= 0.75 * outcome.statuses.total()
    assert set(outcome.coverage.warnings) <= {"weak_case", "twins_incomplete"}
    small = [case for case in load_cases(op=op) if case.inputs[0].size < 10_000]
    assert {judge(case).status for case in small} <= {"pass", "unsupported"}


def test_a_folder_that_holds_something_is_left_alone(tmp_path):
    (tmp_path / "kernel.toml").write_text("mine")
    assert main(["init", "Abs", str(tmp_path)]) == 2
    assert (tmp_path / "kernel.toml").read_text() == "mine"


def programs(op, folder, count):
    """For drawn cases that the folder takes, and that have an element to write."""
    source = random.Random(0)
    while count:
        with suppress(Excluded, Unsupported):
            operator = resolve(draw(op, {}, Draft("small"), source.randint).case, DEFAULT_LIMITS)
            if operator.outputs[0].size:
                yield operator, folder.render(operator)
                count -= 1


@pytest.mark.parametrize("op", sorted(operators().keys() - set(WITH_STARTER)))
def test_a_skeleton_compiles_and_fails_until_it_is_written(op, engine, tmp_path):
    (operator, program), *others = programs(op, KernelFolder(initialised(op, tmp_path)), 4 * EFFORT)
    for _, other in others:
        check_without_compiler(other)
        check_with_tint(other, engine.candidates.tint)
    # Any fault fails a case, so the oracle need not run.
    computed = engine.candidates.open(ProgramSpec(program=program)).compute(operator)
    assert computed.compilers == ["tint", "naga"], computed
    assert {each.cause for each in computed.faults} & {"unwritten_output", "impossible_shape"}


@pytest.mark.parametrize(
    ("case", "body"),
    [
        (node("LeakyRelu", noise(3, 50), alpha=0.25), "out_Y[i] = max(in_X[i], in_X[i] * p.attribute_alpha);"),
        (node("Sum", *(noise(7, seed=n) for n in range(3))), "out_sum[i] = input0[i] + input1[i] + input2[i];"),
        (node("Clip", noise(9), None, noise()), "out_output[i] = min(in_input[i], in_max[0]);"),
        (
            node("Transpose", noise(3, 5, dtype="int64")),
            "let rows = p.in_data.shape[0]; out_transposed[i] = in_data[i % rows * p.in_data.shape[1] + i / rows];",
        ),
    ],
    ids=lambda each: getattr(each, "op", ""),
)
def test_a_skeleton_passes_once_it_is_written(case, body, engine, tmp_path):
    (shader,) = initialised(case.op, tmp_path).glob("*.wgsl")
    assert judge_of(engine, tmp_path)[0](case).status == "fail"
    shader.write_text(shader.read_text().replace("// Compute element i of the first output here.", body))
    assert judge_of(engine, tmp_path)[0](case).status == "pass"


def test_outputs_keep_their_names_where_one_is_left_out(engine, tmp_path):
    judge, _ = judge_of(engine, initialised("LayerNormalization", tmp_path))
    case = node("LayerNormalization", noise(2, 8), noise(8)).model_copy(update={"output_names": ["Y", "InvStdDev"]})
    assert judge(case).status == "pass"


def test_concats_inputs_are_both_a_list_and_the_first_tensor(tmp_path):
    manifest = initialised("Concat", tmp_path) / "kernel.toml"
    conditions = '"inputs.size == 2", "inputs[1].size == 3", "inputs | length == 2", '
    manifest.write_text(manifest.read_text().replace("requires = [", "requires = [" + conditions))
    (step,) = KernelFolder(tmp_path).render(resolve(node("Concat", noise(2), noise(3), axis=0))).passes
    assert [each.buffer for each in step.bindings] == ["params", "output0", "input0", "input1"]
