"""opverify check."""

from argparse import Namespace

from opverify.formats import Entry, collect, fixtures_folder
from opverify.formats.selection import is_unnamed
from opverify.service.cli.report_files import refuse_overwriting
from opverify.service.cli.session import Session, open_session
from opverify.service.cli.terminal import Terminal
from opverify.service.reports.export import export_case, free_folder
from opverify.service.reports.report import read_baseline
from opverify.types.case import Case
from opverify.types.run import Problem, Result, RunRequest, Submission


def run(options: Namespace) -> int:
    terminal = Terminal(options.verbose or options.time)
    baseline = None
    if options.baseline:
        # Otherwise a regression would be a known failure at the next attempt.
        refuse_overwriting(options, [options.baseline], "the baseline")
        baseline = read_baseline(options.baseline)
    with open_session(options) as session:
        entries = _entries(options, session, terminal)
        total = len(entries)
        title = "check " + (" ".join(map(str, options.paths)) or "fixtures")

        def check(position: int) -> Result:
            # Taken out, which frees the tensors that its generators make.
            submission = _submission(session, entries.pop(position))
            result = session.backend.submit(position, submission)
            if result.twin is not None and submission.case is not None:
                # No file holds the case that failed.
                folder = free_folder(options.out, f"{position}-{result.name}")
                export_case(folder, submission.case, result, options.candidate)
                result.message += f"; the twin is in {folder / 'case.json'}"
            return result

        # A second case keeps the oracle busy while the first is on the device, but would disturb a timing.
        threads = 1 if options.time else 4 if options.server else 2
        with (
            session.backend.recording(RunRequest(title=title[:300], total=total)),
            session.background(threads) as background,
        ):
            results = list(terminal.follow(background.map(check, range(total)), total))
        report = session.conclude(terminal, results, baseline)
    if report.has_invalid_cases:
        return 2
    return 0 if report.is_success else 1


def _entries(options: Namespace, session: Session, terminal: Terminal) -> dict[int, Entry]:
    # A kernel for one operator is not held to the bundled fixtures of the others.
    op = options.op or (None if options.paths else session.source.op)
    found = collect(options.paths or [fixtures_folder()], op, session.settings.max_nesting)
    refuse_overwriting(options, found.files, "a case file")
    for file in found.ignored:
        terminal.note(f"{file} is not read as cases, and was left out")
    return dict(enumerate(entry for entry in found.entries if _may_match(entry, options.match or "")))


def _may_match(entry: Entry, text: str) -> bool:
    """A case that could not be read may have lost its name that way."""
    if not isinstance(entry.case, Case) and (not entry.op or is_unnamed(entry.name, entry.file)):
        return True
    return text.lower() in entry.name.lower()


def _submission(session: Session, entry: Entry) -> Submission:
    case = entry.case
    submission = session.submission(case) if isinstance(case, Case) else Submission(problem=Problem.of(case))
    submission.name, submission.op, submission.time = entry.name, entry.op, session.options.time
    submission.file = str(entry.file) if session.options.paths else None
    return submission
