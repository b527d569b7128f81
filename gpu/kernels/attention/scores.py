"""The optional output of scores, which the kernels that attend never hold as a whole."""

from opverify.gpu.codegen.builder import Storage, Use
from opverify.gpu.codegen.teams import team_for
from opverify.gpu.kernels.attention.problem import Problem
from opverify.gpu.kernels.attention.rows import Rows, RowUse
from opverify.oracle.ops.attention.description import ScoreOutput, Stage


def write_scores(problem: Problem, key: Rows, wanted: ScoreOutput, output: Storage) -> None:
    build, stage = problem.launcher.build, min(wanted.stage, Stage.MASKED)
    scores = output if stage is wanted.stage else build.scratch("float32", output.size)
    tensors: dict[str, RowUse | Use] = {"q": problem.query.read(), "k": key.read(), "scores": scores.write()}
    problem.dispatch("attention_scores", scores.size, tensors, {"columns": wanted.columns}, stage=stage.name)
    if wanted.stage is Stage.PROBABILITIES and output.size:
        # The totals must come from these very scores. Those of the first output were rounded in another order.
        problem.fold(
            "attention_probabilities",
            output.size // wanted.columns,
            team_for(wanted.columns, build.workgroup_size),
            {"scores": scores.read(), "probabilities": output.write()},
            {"columns": wanted.columns},
        )
