"""opverify check."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor

from opverify.case import Case
from opverify.formats import Entry, collect, fixtures_folder
from opverify.run import INVALID_CASE, Problem, Result, RunRequest, Submission
from service.cli.session import Session, open_session
from service.cli.terminal import Terminal
from service.reports import read_baseline


def run(options: Namespace) -> int:
    terminal = Terminal(options.verbose or options.time)
    baseline = options.baseline and read_baseline(options.baseline)
    with open_session(options) as session:
        entries = _entries(options, session, terminal)
        total = len(entries)
        title = "check " + (" ".join(map(str, options.paths)) or "fixtures")

        def check(position: int) -> Result:
            # Taken out, which frees the tensors that its generators make.
            return session.backend.submit(position, _submission(session, entries.pop(position)))

        # A second case keeps the oracle busy while the first is on the device, but would disturb a timing.
        threads = ThreadPoolExecutor(1 if options.time else 4 if options.server else 2)
        with session.backend.recording(RunRequest(title=title[:300], total=total)):
            try:
                results = list(terminal.follow(threads.map(check, range(total)), total))
            finally:
                threads.shutdown(cancel_futures=True)
        report = session.conclude(terminal, results, baseline)
    if any(result.message.startswith(INVALID_CASE) for result in results):
        return 2
    return 0 if report.is_success else 1


def _entries(options: Namespace, session: Session, terminal: Terminal) -> dict[int, Entry]:
    # A kernel for one operator is not held to the bundled fixtures of the others.
    op = options.op or (None if options.paths else session.source.op)
    found = collect(options.paths or [fixtures_folder()], op, session.settings.max_nesting)
    text = (options.match or "").lower()
    for file in found.ignored:
        terminal.note(f"{file} holds no cases and was left out")
    return dict(enumerate(entry for entry in found.entries if text in entry.name.lower() or not entry.op))


def _submission(session: Session, entry: Entry) -> Submission:
    case = entry.case
    submission = session.submission(case) if isinstance(case, Case) else Submission(problem=Problem.of(case))
    submission.name, submission.op, submission.time = entry.name, entry.op, session.options.time
    submission.file = str(entry.file) if session.options.paths else None
    return submission
