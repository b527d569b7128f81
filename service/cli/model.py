"""opverify model."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

from opverify.errors import InvalidCase
from opverify.service.candidates.local import parse_spec
from opverify.service.cli.background import Background
from opverify.service.cli.heaps import share_heaps
from opverify.service.cli.report_files import refuse_overwriting
from opverify.service.cli.session import Session, open_session
from opverify.service.cli.terminal import Terminal
from opverify.service.model.check import ModelCheck
from opverify.service.model.exact import Oracle
from opverify.service.model.exact_run import exact_run
from opverify.service.model.reference import Reference
from opverify.service.model.repair.mend import CannotMend, Mender
from opverify.service.model.scenario import Scenario
from opverify.service.model.source import Source
from opverify.service.model.stored import Model, data_file_of, open_model
from opverify.service.model.visit import Visit
from opverify.service.reports.export import export_case, free_folder
from opverify.service.reports.model import model_lines, repair_lines
from opverify.service.reports.report import Report
from opverify.service.settings import Settings
from opverify.types.dtypes import Array
from opverify.types.model import ModelReport, Repair
from opverify.types.request import Submission
from opverify.types.run import LONGEST_TITLE, Result, RunRequest

WHOLE_MODEL = "whole model"
_LABEL_WIDTH = 18
_MOST_NODES_NAMED = 5
_SAVED_FOR_EACH_OPERATOR = 3


@dataclass
class _Run:
    """One recorded check of a model. It is the check's Venue."""

    session: Session
    terminal: Terminal
    results: list[Result] = field(default_factory=list)
    folders: dict[int, Path] = field(default_factory=dict)
    """For the position of each wrong node, where its case was saved."""

    def __post_init__(self) -> None:
        self.candidate, self.submission, self.outputs = (
            self.session.candidate,
            self.session.submission,
            self.session.outputs,
        )
        self._positions = count()

    def begin(self, submission: Submission) -> tuple[list[Array] | None, Callable[[], Result]]:
        begun = self.session.backend.begin(next(self._positions), submission)

        def finish() -> Result:
            self.results.append(result := begun.finish())
            if self.session.options.verbose:
                self.terminal.show(result)
            return result

        return begun.outputs, finish

    def save(self, visit: Visit, result: Result) -> None:
        # A wrong kernel is wrong in every layer, and each case holds that layer's weights.
        if sum(self.results[position].op == result.op for position in self.folders) == _SAVED_FOR_EACH_OPERATOR:
            return
        options, case = self.session.options, visit.case()
        case.name, case.excused = result.name, options.excuse
        folder = self.folders[result.position] = free_folder(options.out, f"{result.position}-{result.name}")
        export_case(folder, case, result, options.candidate)

    def check(
        self, title: str, reference: Reference, oracle: Oracle, announce: Callable[[str], None], rank: int | None
    ) -> tuple[ModelCheck, ModelReport]:
        check = ModelCheck(self, oracle, announce, self.save)
        with self.session.backend.recording(RunRequest(title=title[:LONGEST_TITLE], kind="model", total=1)):
            report = check.run(reference, rank)
            conclusion = Submission(name=WHOLE_MODEL, op=WHOLE_MODEL, model=report)
            self.results.append(self.session.backend.submit(next(self._positions), conclusion))
        return check, report


def run(options: Namespace) -> int:
    # A misspelt candidate is refused before a model is downloaded.
    parse_spec(options.candidate)
    # Twins wait for the one worker. A second would compile every shader again, and hold its own copy.
    options.workers = 1
    share_heaps()
    return run_in(options, open_session(options))


def run_in(options: Namespace, opening: AbstractContextManager[Session]) -> int:
    """The command's exit status. The exact model is computed while `opening` starts the runtime."""
    settings, terminal = Settings.from_flags(vars(options)), Terminal(options.verbose)
    _check_flags(options)
    dims, source = _dims(options.dim), Source(options.model)
    with ExitStack() as stack:
        model = stack.enter_context(open_model(source, settings.limits))
        oracle = stack.enter_context(closing(Oracle(settings.case_timeout)))
        _refuse_overwriting(options, source)
        scenario = Scenario(model, options.inputs, dims, options.seed)
        background = stack.enter_context(closing(Background(threads=1)))
        wait_for_exact = background.start(lambda: exact_run(model, scenario, oracle))
        session = stack.enter_context(opening)
        background.while_waiting, first = session.backend.stop_if_cancelled, _Run(session, terminal)
        session.invite(f"the model {source.file.name}", sum(file.stat().st_size for file in source.files))
        with terminal.status(source.file.name) as announce:
            announce("computing the model without rounding")
            reference = wait_for_exact()
            announce("waiting for the runtime")
            session.wait_until_ready()
            title = f"model {source.file.name}"
            earlier = session.earlier and _Run(session.earlier, Terminal())
            if earlier:
                background.run(lambda: earlier.check(title, reference, oracle, announce, rank=0))
            check, conclusion = background.run(lambda: first.check(title, reference, oracle, announce, options.rank))
        report = Report(first.results, options.strict, link=session.backend.link)
        report.write(options)
        _show(first, report, conclusion)
        if earlier:
            _show_lines(terminal, _changes_since(earlier, first))
        if options.repair and not conclusion.ok:
            mender = Mender(model, check, partial(_check_again, session, check))
            try:
                with terminal.status("mending") as check.announce:
                    mended, repair = background.run(lambda: mender.mend(reference, conclusion))
            except CannotMend as reason:
                terminal.say(f"NOT MENDED: {reason}. Nothing was written.", "bold red")
                return 1
            _write_mended(mended, repair, options, report, terminal)
            return 0
    if options.repair:
        terminal.say(f"There is nothing to mend, so {options.repair} was not written.")
    return 0 if report.is_success else 1


def _check_again(session: Session, first: ModelCheck, model: Model, fresh: Scenario) -> tuple[ModelCheck, ModelReport]:
    reference = exact_run(model, fresh, first.oracle)
    title = f"model {session.options.repair.name}"
    return _Run(session, Terminal()).check(title, reference, first.oracle, first.announce, rank=0)


def _write_mended(mended: Model, repair: Repair, options: Namespace, report: Report, terminal: Terminal) -> None:
    options.repair.parent.mkdir(parents=True, exist_ok=True)
    mended.save(options.repair)
    if report.model:
        report.model.repair = repair
        report.write(options)
    terminal.say(f"MENDED: {options.repair} passes on the same runtime", "green")
    _show_lines(terminal, repair_lines(repair))


def _show(run: _Run, report: Report, conclusion: ModelReport) -> None:
    terminal, options = run.terminal, run.session.options
    device = next((each.device for each in run.results if each.device), None)
    status, style = ("PASS", "green") if report.is_success else ("FAIL", "bold red")
    terminal.say(f"{status}: {conclusion.headline}", style)
    lines = list(model_lines(conclusion, options.verbose))
    if others := _wrong_nodes(run)[1:]:
        lines.append(("also wrong", _first_few(others)))
    if conclusion.node and (folder := run.folders.get(conclusion.node.position)):
        lines.append(("saved case", str(folder / "report.md")))
    if readings := ", ".join(f"{each.reading} ({each.count:,})" for each in report.ambiguous):
        lines.append(("refused by --strict" if options.strict else "ambiguous", readings))
    lines.append(("runtime", run.candidate.name or device or "none"))
    if report.link:
        lines.append(("run", report.link))
    if conclusion.next_step and options.repair is None:
        lines.append(("next", conclusion.next_step))
    _show_lines(terminal, lines)


def _changes_since(earlier: _Run, later: _Run) -> Iterator[tuple[str, str]]:
    before, now, conclusion = _wrong_nodes(earlier), _wrong_nodes(later), earlier.results[-1].model
    yield "before", f"{conclusion and conclusion.headline}, on {earlier.candidate.name or 'the built-in kernels'}"
    for label, these, those in (("broken since", now, before), ("fixed since", before, now)):
        yield label, _first_few([each for each in these if each not in those]) or "no node"


def _wrong_nodes(run: _Run) -> list[str]:
    return [f"{each.op} {each.name}" for each in run.results[:-1] if each.status in ("fail", "error")]


def _first_few(nodes: list[str]) -> str:
    more = f", and {len(nodes) - _MOST_NODES_NAMED:,} more" if len(nodes) > _MOST_NODES_NAMED else ""
    return ", ".join(nodes[:_MOST_NODES_NAMED]) + more


def _show_lines(terminal: Terminal, lines: Iterable[tuple[str, str]]) -> None:
    for label, text in lines:
        terminal.say(f"  {label + ':':<{_LABEL_WIDTH}}{' '.join(text.splitlines())}")


def _dims(flags: list[str]) -> dict[str, int]:
    pairs = [flag.rpartition("=") for flag in flags]
    if not all(name and length.isdecimal() for name, _, length in pairs):
        raise InvalidCase("--dim", "write NAME=LENGTH, as in --dim batch_size=1")
    return {name: int(length) for name, _, length in pairs}


def _check_flags(options: Namespace) -> None:
    for flag in ("rank", "seed"):
        if (getattr(options, flag) or 0) < 0:
            raise InvalidCase(f"--{flag}", "it must not be negative")


def _refuse_overwriting(options: Namespace, source: Source) -> None:
    read = [*source.files, *filter(None, [options.inputs])]
    written = [options.repair, data_file_of(options.repair)] if options.repair else []
    refuse_overwriting(options, read, "a file that the check reads")
    refuse_overwriting(options, written, "a file of --repair")
    for file in written:
        if file.is_dir() or (file.exists() and any(each.exists() and file.samefile(each) for each in read)):
            raise InvalidCase("--repair", f"{file} is a folder, or a file that the check reads; name a new file")
