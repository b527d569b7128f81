"""What the judging commands print."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from opverify.service.reports.coverage import Coverage
from opverify.service.reports.report import Report, explanation, verdicts_by_device
from opverify.service.reports.templating import printable
from opverify.types.run import Result

_STYLES = {
    "pass": "green",
    "ambiguous": "yellow",
    "fail": "bold red",
    "unsupported": "cyan",
    "error": "magenta",
}


class Terminal:
    def __init__(self, verbose: bool = False, is_quiet: bool = False) -> None:
        """A quiet one follows results without printing any."""
        self._is_quiet = is_quiet
        self._verbose = verbose
        self.names_devices = False
        self._out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

    def say(self, text: str, style: str = "") -> None:
        self._out.print(Text(printable(text), style))

    def note(self, text: str) -> None:
        Console(stderr=True, soft_wrap=True).print(Text(printable(f"opverify: {text}")))

    def _progress_bar(self) -> Progress:
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        return Progress(*columns, console=self._out, transient=True, disable=not self._out.is_terminal)

    @contextmanager
    def status(self, title: str) -> Iterator[Callable[[str], None]]:
        """A spinner, and a function that sets the text beside it."""
        with Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            TimeElapsedColumn(),
            console=self._out,
            transient=True,
            disable=not self._out.is_terminal,
        ) as progress:
            task = progress.add_task(title)
            yield lambda text: progress.update(task, description=f"{title}: {text}")

    def follow(self, results: Iterable[Result], total: int) -> Iterator[Result]:
        """Passes results through, printing the noteworthy ones above a progress bar."""
        with self._progress_bar() as progress:
            for result in progress.track(results, total):
                if not self._is_quiet and (self._verbose or result.status != "pass"):
                    self.show(result)
                yield result

    def show(self, result: Result) -> None:
        status = result.status or ""
        line = Text.assemble((status.upper(), _STYLES[status]), printable(f" {result.op} {result.name}"))
        if self.names_devices and result.device:
            line.append(printable(f"  on {result.device}"))
        if result.file and status != "pass":
            line.append(printable(f"  ({result.file})"), "dim")
        if timing := result.timing:
            line.append(f"  {timing.kernel_us:,.1f} us, {timing.gb_per_s:,.1f} GB/s, {timing.copy_share:.0%} of copy")
        self._out.print(line)
        for text in explanation(result):
            self.say("    " + text.replace("\n", "\n    "))

    def show_disagreements(self, report: Report) -> None:
        if report.disagreements:
            self.say(f"the devices disagree on {len(report.disagreements)} of the cases:", "bold red")
        for each in report.disagreements:
            self.say(f"    {each.op} {each.name}: {'; '.join(verdicts_by_device(each))}")

    def show_coverage(self, coverage: Coverage) -> None:
        for cause, (count, detail) in coverage.warnings.items():
            self.say(f"warning, {cause} ({count} of the cases; the first: {detail})", "yellow")
        for line in coverage.lines:
            self.say(line)

    def summarise(self, report: Report) -> None:
        self.show_coverage(report.coverage)
        for reading in report.ambiguous:
            self.say(str(reading), "yellow")
        self.show_disagreements(report)
        if report.changes is not None:
            for label, changes in report.change_lists:
                self.say(f"{label}: {len(changes)}")
                for result in changes:
                    self.say(f"    {result.op} {result.name}" + (f"  ({result.file})" if result.file else ""))
        self.say(report.headline, "green" if report.is_success else "bold red")
        if report.link:
            self.say(f"run: {report.link}")
