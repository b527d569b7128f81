"""What the judging commands share: a candidate, a place to judge it, and a terminal."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace

from opverify.errors import InvalidCase, NoAdapter, NoHost, quote
from opverify.oracle.core.operator import Operator, operators
from opverify.oracle.core.readings import READINGS
from opverify.service.browser.gpus import PageGpus
from opverify.service.browser.page import Page
from opverify.service.candidates.base import Candidate
from opverify.service.candidates.computed_here import ComputedHere
from opverify.service.candidates.local import LocalSpec, open_candidate, parse_spec
from opverify.service.candidates.on_hosts import OnHosts
from opverify.service.candidates.served import ServedCandidates
from opverify.service.candidates.users_wgsl import UsersWgsl
from opverify.service.cli.backends import Backend, Local, Remote
from opverify.service.cli.background import Background
from opverify.service.cli.browsers import is_wgsl, names_a_browser, open_page
from opverify.service.cli.report_files import refuse_shared_files
from opverify.service.cli.targets import Target, find_targets
from opverify.service.cli.terminal import Terminal
from opverify.service.reports.report import Report
from opverify.service.settings import Settings
from opverify.service.workers.gpu_host import GpuHost
from opverify.service.workers.tint import find_tint
from opverify.types.candidate import BuiltInSpec, OnnxRuntimeSpec, OutputsSpec, ProblemSpec, ProgramSpec
from opverify.types.case import Case
from opverify.types.dtypes import Array
from opverify.types.request import Submission
from opverify.types.run import Result
from opverify.types.verdict import Verdict


@dataclass
class Session:
    options: Namespace
    settings: Settings
    candidate: Candidate
    backend: Backend
    page: Page | None = None
    own_gpus: ServedCandidates | None = None
    """Runs WGSL in the page, where the backend is a server that cannot reach it."""
    targets: list[Target] = field(default_factory=lambda: [Target()])
    """Cases go to the first. If there are more, use `for_each_target`."""
    earlier: "Session | None" = None
    """The same with the candidate of --against."""

    def for_each_target(self) -> list["Session"]:
        return [replace(self, targets=[target]) for target in self.targets]

    def invite(self, purpose: str, data_bytes: int, is_a_limit: bool = False) -> None:
        """Sends for a browser, if one is needed. The arguments tell the holder of a link what it is for."""
        if self.page:
            self.page.invite(purpose, data_bytes, is_a_limit)

    def wait_until_ready(self) -> None:
        if self.page:
            self.page.connect()
        self.candidate.start()
        if self.earlier:
            self.earlier.candidate.start()

    def submission(self, case: Case, candidate: Candidate | None = None, with_twins: bool = True) -> Submission:
        """Adds the readings of --excuse to `case` itself, so that it carries them when it is exported."""
        case.excused = list(dict.fromkeys([*case.excused, *self.options.excuse]))
        submission = (candidate or self.candidate).submission(case, self.settings.limits, with_twins)
        if (device := self.targets[0].device) and not isinstance(submission.candidate, OutputsSpec):
            submission.candidate = submission.candidate.model_copy(update={"device": device})
        if self.own_gpus and isinstance(spec := submission.candidate, BuiltInSpec | ProgramSpec):
            here = ComputedHere(self.own_gpus.open(spec), self.own_gpus.gpus.pick(spec.device))
            return here.submission(submission.case or case, self.settings.limits, with_twins)
        return submission

    def outputs(self, operator: Operator) -> list[Array] | None:
        """The candidate's, unjudged. None if it gives none."""
        spec = self.submission(operator.node.case, with_twins=False).candidate
        if isinstance(spec, OutputsSpec):
            return [tensor.numpy() for tensor in spec.outputs]
        return None if isinstance(spec, ProblemSpec) else self.backend.outputs(operator, spec)

    def judge(self, case: Case) -> Verdict:
        submission = self.submission(case)
        verdict = self.backend.verify(submission.case or case, submission.candidate)
        if verdict.code == NoHost.code:
            # It says nothing about the case, and no further case would run either.
            raise NoAdapter(verdict.message)
        return verdict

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
    texts = [options.candidate] if options.against is None else [options.candidate, options.against]
    specs = [parse_spec(text, settings.device) for text in texts]
    with ExitStack() as stack:
        page = stack.enter_context(open_page(specs, settings, options.device))
        page_gpus = None
        if page and any(map(is_wgsl, specs)) and settings.device and names_a_browser(settings.device):
            page_gpus = PageGpus(page, settings.device.lower())
        gpus = stack.enter_context(closing(page_gpus or GpuHost(settings.workers, settings.case_timeout)))
        backend = Remote(options.server) if options.server else Local(settings, not options.no_store, page_gpus)
        stack.callback(backend.close)
        own_gpus = ServedCandidates(settings, nullcontext, page_gpus) if page_gpus and options.server else None

        def session_of(text: str | None, spec: LocalSpec) -> Session:
            targets = [Target()] if page else find_targets(spec, settings.device, options, backend)
            if options.against is not None and len(targets) > 1:
                raise InvalidCase("--against", "two candidates are compared on one kind of device at a time")
            if isinstance(spec, OnnxRuntimeSpec) and targets[0].hosts:
                candidate: Candidate = OnHosts(spec)
            else:
                candidate = open_candidate(spec, settings, gpus, page)
            stack.callback(candidate.close)
            if isinstance(candidate, UsersWgsl) and settings.tint == "required" and not options.server:
                # A missing Tint is then one error, and not one for each case.
                find_tint(settings)
            own_options = Namespace(**vars(options) | {"candidate": text})
            return Session(own_options, settings, candidate, backend, page, own_gpus, targets)

        session, *others = map(session_of, texts, specs)
        session.earlier = others[0] if others else None
        yield session


def _check_readings(names: list[str]) -> None:
    if names:
        # Some readings are registered by their operator's module.
        operators()
    for name in names:
        if name not in READINGS:
            raise InvalidCase("--excuse", f"unknown reading {quote(name)}; known: {', '.join(sorted(READINGS))}")
