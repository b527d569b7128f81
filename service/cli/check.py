"""opverify check."""

from argparse import Namespace
from collections import deque
from concurrent.futures import ThreadPoolExecutor

from gpu.host import pick_device
from opverify.errors import InvalidCase, NoAdapter, NotCovered
from opverify.formats import Entry, collect, fixtures_folder
from opverify.run import Problem, Result, RunRequest, Submission
from service.cli.backends import open_backend
from service.cli.terminal import Terminal
from service.reports import Report, read_baseline
from service.settings import Settings

INVALID = "invalid case: "


def run(options: Namespace) -> int:
    settings, terminal = Settings.from_flags(vars(options)), Terminal(options.verbose or options.time)
    baseline = options.baseline and read_baseline(options.baseline)
    found = collect(options.paths or [fixtures_folder()], options.op)
    for file in found.ignored:
        terminal.note(f"{file} holds no cases and was left out")
    text = (options.match or "").lower()
    # Taken out as they are checked, which frees the tensors that their generators have made.
    entries = deque(entry for entry in found.entries if text in entry.name.lower() or not entry.op)
    del found
    if not entries:
        terminal.note("no case was checked")
        Report([], options.strict).write(options)
        return 1

    title = "check " + (" ".join(map(str, options.paths)) or "fixtures")
    with open_backend(options, settings) as backend:
        try:
            device = pick_device(backend.devices(), settings.device).id
        except NoAdapter as problem:
            terminal.note(str(problem))
            return 1

        def check(position: int, entry: Entry) -> Result:
            submission = _submission(entry, bundled=not options.paths)
            submission.device, submission.time = device, options.time
            return backend.submit(position, submission)

        total = len(entries)
        # A second case keeps the oracle busy while the first is on the device, but would disturb a timing.
        threads = ThreadPoolExecutor(1 if options.time else 4 if options.server else 2)
        with backend.recording(RunRequest(title=title[:300], total=total)):
            try:
                pending = threads.map(check, range(total), (entries.popleft() for _ in range(total)))
                results = list(terminal.follow(pending, total))
            finally:
                threads.shutdown(cancel_futures=True)
        report = Report(results, options.strict, baseline, backend.link)
    report.write(options)
    terminal.summarise(report)
    if any(result.message.startswith(INVALID) for result in results):
        return 2
    return 0 if report.is_success else 1


def _submission(entry: Entry, bundled: bool) -> Submission:
    submission = Submission(name=entry.name, op=entry.op, file=None if bundled else str(entry.file))
    if isinstance(entry.case, NotCovered):
        submission.problem = Problem(status="unsupported", message=str(entry.case))
    elif isinstance(entry.case, InvalidCase):
        submission.problem = Problem(status="error", message=f"{INVALID}{entry.case}")
    else:
        submission.case = entry.case
    return submission
