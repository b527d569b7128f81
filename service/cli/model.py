"""opverify model."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing

from opverify.errors import InvalidCase
from opverify.service.cli.session import open_session
from opverify.service.cli.terminal import Terminal
from opverify.service.model.check import WHOLE_GRAPH, ModelCheck
from opverify.service.model.graph import open_model
from opverify.service.model.inputs import model_inputs
from opverify.service.model.overflow import FLOAT16_OVERFLOW
from opverify.service.reports.export import export_case, free_folder
from opverify.types.dtypes import Array
from opverify.types.run import Result, RunRequest, Submission


def run(options: Namespace) -> int:
    terminal, model = Terminal(options.verbose), open_model(options.model)
    with open_session(options) as session:
        inputs = model_inputs(model, options.inputs, _dims(options.dim), options.seed, session.settings.limits)
        total, folders = len(model.graph.node), {}

        def submit(position: int, submission: Submission) -> tuple[Result, list[Array] | None]:
            submission.device = session.device
            return session.backend.submit_for_outputs(position, submission)

        def check_all(check: ModelCheck) -> Iterator[Result]:
            all_pass = True
            for checked in check.nodes(session.submission, submit):
                result = checked.result
                all_pass &= result.status not in ("fail", "error")
                if result.status in ("fail", "error") and checked.case is not None:
                    folders[result.position] = folder = free_folder(options.out, f"{result.position}-{result.name}")
                    export_case(
                        folder, checked.case.model_copy(update={"name": result.name}), result, options.candidate
                    )
                yield result
            # With a wrong node the graph's difference would say nothing new.
            if all_pass:
                yield from (checked.result for checked in check.whole_graph(options.model, submit))

        with (
            closing(ModelCheck(model, inputs, session.source, session.settings)) as check,
            session.backend.recording(RunRequest(title=f"model {options.model.name}"[:300], kind="model", total=total)),
            session.background(threads=1) as background,
        ):
            results = list(terminal.follow(background.iterate(check_all(check)), total))
        for line in _conclusions(results, {position: str(folder) for position, folder in folders.items()}):
            terminal.say(line, "bold")
        return 0 if session.conclude(terminal, results).is_success else 1


def _conclusions(results: list[Result], folders: dict[int, str]) -> Iterator[str]:
    def named(result: Result) -> str:
        return f"#{result.position} {result.op} {result.name}"

    nodes = [result for result in results if result.op != WHOLE_GRAPH]
    for order, result in enumerate(each for each in nodes if each.status in ("fail", "error")):
        yield f"{'Also wrong' if order else 'First wrong node'}: {named(result)} ({folders.get(result.position)})"
    for result in nodes:
        if any(warning.cause == FLOAT16_OVERFLOW for warning in result.warnings):
            yield f"float16 overflows at {named(result)}"
    if unchecked := [result for result in nodes if result.status == "unsupported"]:
        ops = ", ".join(sorted({result.op for result in unchecked}))
        yield f"{len(unchecked)} of {len(nodes)} nodes could not be checked: {ops}"
    if any(not result.ok for result in results if result.op == WHOLE_GRAPH):
        yield f"Every node{' that was checked' if unchecked else ''} passes alone, but the whole graph does not."


def _dims(flags: list[str]) -> dict[str, int]:
    pairs = [flag.rpartition("=") for flag in flags]
    if not all(name and length.isdecimal() for name, _, length in pairs):
        raise InvalidCase("--dim", "write NAME=LENGTH, as in --dim batch_size=1")
    return {name: int(length) for name, _, length in pairs}
