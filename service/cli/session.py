"""What the judging commands share: a candidate, a place to judge it, and a terminal."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from opverify.errors import InvalidCase, quote
from opverify.oracle.core.operator import operators
from opverify.oracle.core.readings import READINGS
from opverify.service.candidates.sources import Source, open_source
from opverify.service.cli.backends import Backend, Local, Remote
from opverify.service.cli.background import Background
from opverify.service.cli.report_files import refuse_shared_files
from opverify.service.cli.terminal import Terminal
from opverify.service.reports.report import Report
from opverify.service.settings import Settings
from opverify.service.workers.gpu_host import pick_device
from opverify.types.case import Case
from opverify.types.run import Result, Submission
from opverify.types.verdict import Verdict


@dataclass
class Session:
    options: Namespace
    settings: Settings
    source: Source
    backend: Backend
    device: str | None

    def submission(self, case: Case) -> Submission:
        """Adds the readings of --excuse to `case` itself, so that it carries them when it is exported."""
        case.excused = list(dict.fromkeys([*case.excused, *self.options.excuse]))
        submission = self.source.submission(case)
        submission.device = self.device
        return submission

    def judge(self, case: Case) -> Verdict:
        submission = self.submission(case)
        return self.backend.verify(submission.case or case, submission)

    def background(self, threads: int) -> closing[Background]:
        """For the cases of a recorded run. Waiting for one ends when the run is cancelled."""
        return closing(Background(threads, self.backend.stop_if_cancelled))

    def conclude(self, terminal: Terminal, results: list[Result], baseline: list[Result] | None = None) -> Report:
        report = Report(results, self.options.strict, baseline, self.backend.link)
        report.write(self.options)
        terminal.summarise(report)
        return report


@contextmanager
def open_session(options: Namespace) -> Iterator[Session]:
    """Raises NoAdapter if the candidate needs a device and there is none."""
    settings = Settings.from_flags(vars(options))
    _check_readings(options.excuse)
    refuse_shared_files(options)
    with (
        closing(open_source(options.candidate, settings)) as source,
        closing(Remote(options.server) if options.server else Local(settings, not options.no_store)) as backend,
    ):
        device = pick_device(backend.devices(), settings.device).id if source.needs_device else None
        yield Session(options, settings, source, backend, device)


def _check_readings(names: list[str]) -> None:
    if names:
        # Some readings are registered by their operator's module.
        operators()
    for name in names:
        if name not in READINGS:
            raise InvalidCase("--excuse", f"unknown reading {quote(name)}; known: {', '.join(sorted(READINGS))}")
