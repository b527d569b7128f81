"""opverify model."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from opverify.errors import InvalidCase
from opverify.service.cli.session import open_session
from opverify.service.cli.terminal import Terminal
from opverify.service.model.check import WHOLE_GRAPH, ModelCheck
from opverify.service.model.graph import open_model
from opverify.service.model.inputs import model_inputs
from opverify.service.model.overflow import FLOAT16_OVERFLOW
from opverify.service.reports.export import export_case, free_folder
from opverify.types.run import LONGEST_TITLE, Result, RunRequest


def run(options: Namespace) -> int:
    terminal, model = Terminal(options.verbose), open_model(options.model)
    with open_session(options) as session:
        inputs = model_inputs(model, options.inputs, _dims(options.dim), options.seed, session.settings.limits)
        total, submit = len(model.graph.node), session.backend.submit_for_outputs
        title = f"model {options.model.name}"[:LONGEST_TITLE]
        folders: dict[int, Path] = {}

        def check_all(check: ModelCheck) -> Iterator[Result]:
            has_wrong_node = False
            for result, case in check.nodes(session.submission, submit):
                has_wrong_node |= _is_wrong(result)
                if _is_wrong(result) and case is not None:
                    folder = folders[result.position] = free_folder(options.out, f"{result.position}-{result.name}")
                    export_case(folder, case.model_copy(update={"name": result.name}), result, options.candidate)
                yield result
            # With a wrong node the graph's difference would say nothing new.
            if not has_wrong_node:
                yield from check.whole_graph(options.model, submit)

        with (
            closing(ModelCheck(model, inputs, session.candidate, session.settings)) as check,
            session.backend.recording(RunRequest(title=title, kind="model", total=total)),
            session.background(threads=1) as background,
        ):
            results = list(terminal.follow(background.iterate(check_all(check)), total))
        for line in _conclusions(results, folders):
            terminal.say(line, "bold")
        return 0 if session.conclude(terminal, results).is_success else 1


def _is_wrong(result: Result) -> bool:
    return result.status in ("fail", "error")


def _conclusions(results: list[Result], folders: dict[int, Path]) -> Iterator[str]:
    def named(result: Result) -> str:
        return f"#{result.position} {result.op} {result.name}"

    nodes = [result for result in results if result.op != WHOLE_GRAPH]
    for order, result in enumerate(filter(_is_wrong, nodes)):
        label = "First wrong node" if order == 0 else "Also wrong"
        yield f"{label}: {named(result)} ({folders.get(result.position)})"
    for result in nodes:
        if any(warning.cause == FLOAT16_OVERFLOW for warning in result.warnings):
            yield f"float16 overflows at {named(result)}"
    if unchecked := [result for result in nodes if result.status == "unsupported"]:
        ops = ", ".join(sorted({result.op for result in unchecked}))
        yield f"{len(unchecked)} of {len(nodes)} nodes could not be checked: {ops}"
    if any(not result.ok for result in results if result.op == WHOLE_GRAPH):
        subject = "Every node that was checked" if unchecked else "Every node"
        yield f"{subject} passes alone, but the whole graph does not."


def _dims(flags: list[str]) -> dict[str, int]:
    pairs = [flag.rpartition("=") for flag in flags]
    if not all(name and length.isdecimal() for name, _, length in pairs):
        raise InvalidCase("--dim", "write NAME=LENGTH, as in --dim batch_size=1")
    return {name: int(length) for name, _, length in pairs}
