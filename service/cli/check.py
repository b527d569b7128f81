"""opverify check."""

from argparse import Namespace

from opverify.errors import InvalidCase
from opverify.formats import Entry, collect, fixtures_folder
from opverify.formats.selection import is_unnamed
from opverify.service.cli.report_files import refuse_overwriting
from opverify.service.cli.session import Session, open_session
from opverify.service.cli.targets import Target, cases_at_once
from opverify.service.cli.terminal import Terminal
from opverify.service.reports.export import export_case, free_folder
from opverify.service.reports.report import Report, read_baseline
from opverify.types.candidate import Problem, ProblemSpec
from opverify.types.case import Case
from opverify.types.request import Submission
from opverify.types.run import LONGEST_TITLE, Result, RunRequest

# A second case keeps the oracle busy while the first is on the device. Two more hide a server's round trips.
_LOCAL_THREADS = 2
_THREADS_FOR_A_SERVER = 4


def run(options: Namespace) -> int:
    terminal = Terminal(options.verbose or options.time)
    baseline = None
    if options.baseline:
        if options.against is not None:
            raise InvalidCase("--against", "it takes the place of --baseline; give only one")
        # Otherwise a regression would be a known failure at the next attempt.
        refuse_overwriting(options, [options.baseline], "the baseline")
        baseline = read_baseline(options.baseline)
    with open_session(options) as session:
        terminal.names_devices = len(session.targets) > 1
        entries = _entries(options, session, terminal)
        session.invite(f"{len(entries):,} test cases", sum(map(_input_bytes, entries)))
        session.wait_until_ready()
        if earlier := session.earlier:
            baseline = _check(earlier, entries.copy(), Terminal(is_quiet=True))
            terminal.say(f"before: {Report(baseline, options.strict).headline}")
        results = _check(session, entries, terminal)
        report = session.conclude(terminal, results, baseline)
    if report.has_invalid_cases:
        return 2
    return 0 if report.is_success else 1


def _check(session: Session, entries: list[Entry], terminal: Terminal) -> list[Result]:
    """One recorded run. It empties `entries`, so that the tensors which a case's generators make are freed with it."""
    options, sessions = session.options, session.for_each_target()
    # Each case is followed by itself on the other kinds of device, so that they all work at once.
    waiting = dict(enumerate(entry for entry in entries for _ in sessions))
    entries.clear()
    total = len(waiting)

    def check(position: int) -> Result:
        submission = _submission(sessions[position % len(sessions)], waiting.pop(position))
        result = session.backend.submit(position, submission)
        if result.twin is not None and submission.case is not None:
            # What failed is a twin, which none of the user's files holds.
            folder = free_folder(options.out, f"{position}-{result.name}")
            export_case(folder, submission.case, result, options.candidate)
            result.message += f"; the twin is in {folder / 'case.json'}"
        return result

    with (
        session.backend.recording(RunRequest(title=_title(options, session), total=total)),
        session.background(_thread_count(options, session.targets)) as background,
    ):
        return list(terminal.follow(background.map(check, range(total)), total))


def _title(options: Namespace, session: Session) -> str:
    words = ["check", *map(str, options.paths or ["fixtures"])]
    for flag, value in (("--op", _operator(options, session)), ("--match", options.match)):
        if value:
            words += [flag, value]
    return " ".join(words)[:LONGEST_TITLE]


def _operator(options: Namespace, session: Session) -> str | None:
    # A kernel for one operator is not held to the bundled fixtures of the others.
    chosen: str | None = options.op
    return chosen or (None if options.paths else session.candidate.scope.op)


def _thread_count(options: Namespace, targets: list[Target]) -> int:
    own_adapters = sum(not target.hosts for target in targets)
    if options.time:
        # Another case on the device would disturb the timing. Only hosts see to that themselves.
        return 1 if own_adapters else cases_at_once(targets)
    return cases_at_once(targets) + own_adapters * (_THREADS_FOR_A_SERVER if options.server else _LOCAL_THREADS)


def _entries(options: Namespace, session: Session, terminal: Terminal) -> list[Entry]:
    op = _operator(options, session)
    found = collect(options.paths or [fixtures_folder()], op, session.settings.max_nesting)
    refuse_overwriting(options, found.files, "a case file")
    for file in found.ignored:
        terminal.note(f"{file} is not read as cases, and was left out")
    return [entry for entry in found.entries if _may_match(entry, options.match or "")]


def _input_bytes(entry: Entry) -> int:
    return sum(each.nbytes for each in entry.case.inputs if each is not None) if isinstance(entry.case, Case) else 0


def _may_match(entry: Entry, text: str) -> bool:
    """An unreadable case without a name is kept, since its name may be the part that could not be read."""
    if not isinstance(entry.case, Case) and (not entry.op or is_unnamed(entry.name, entry.file)):
        return True
    return text.lower() in entry.name.lower()


def _submission(session: Session, entry: Entry) -> Submission:
    case = entry.case
    if isinstance(case, Case):
        submission = session.submission(case)
    else:
        submission = Submission(candidate=ProblemSpec(problem=Problem.of_case(case)))
    submission.name, submission.op, submission.time = entry.name, entry.op, session.options.time
    submission.file = str(entry.file) if session.options.paths else None
    return submission
