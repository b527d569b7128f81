"""opverify hunt."""

from argparse import Namespace
from collections import Counter
from contextlib import closing
from dataclasses import replace
from functools import partial

from opverify.errors import InvalidCase
from opverify.oracle.core.operator import covered_name
from opverify.service.browser.page import Page
from opverify.service.cli.background import Background
from opverify.service.cli.hunt_against import hunt_against
from opverify.service.cli.session import Session, open_session
from opverify.service.cli.targets import cases_at_once
from opverify.service.cli.terminal import Terminal
from opverify.service.hunt.groups import Group
from opverify.service.hunt.hunt import Outcome, Plan, hunt
from opverify.service.hunt.search import check_restrictions
from opverify.service.reports.export import export_case, free_folder
from opverify.service.reports.report import Report
from opverify.spec.schemas import completed_name
from opverify.types.run import Result, RunRequest

_REFUSALS_SHOWN = 3
_LINK_BYTES = 200_000_000


def run(options: Namespace) -> int:
    op, terminal = covered_name(completed_name(options.op)), Terminal()
    with open_session(options) as session:
        only = {**session.candidate.scope.hunt_only, **_restrictions(options.only)}
        plan = Plan(op, options.seconds, options.seed, options.cases, only, options.strict, options.first)
        plan.requires = session.candidate.scope.requires
        check_restrictions(op, only)
        session.invite(f"generated cases of {op}, for about {options.seconds:g} seconds", _LINK_BYTES, is_a_limit=True)
        if (page := session.page) and page.is_remote:
            plan.is_out_of_data = partial(_has_used_the_link_up, page, terminal)
        session.wait_until_ready()
        if session.earlier:
            return hunt_against(session, session.earlier, plan, terminal)
        terminal.names_devices = len(session.targets) > 1
        outcomes = _hunt_on_each_target(session, plan, terminal)
        statuses = sum((outcome.statuses for outcome in outcomes), Counter[str]())
        summary = f"{op}, seed {plan.seed}: {_tally(statuses)}"

        findings = [(finder, group) for finder, outcome in enumerate(outcomes) for group in outcome.groups]
        request = RunRequest(title=f"hunt {summary}", kind="hunt", total=len(findings) * len(outcomes))
        results: list[Result] = []
        with session.backend.recording(request):
            for finder, group in findings:
                results += _record(session, terminal, op, len(results), finder, group)
        report = Report(results, options.strict, link=session.backend.link)
        report.write(options)
    for target, outcome in zip(session.targets, outcomes, strict=True):
        if terminal.names_devices:
            terminal.say(f"on {target.label}: {_tally(outcome.statuses)}")
        _show_remarks(terminal, outcome)
    terminal.show_disagreements(report)
    ran_everywhere = all(outcome.statuses.total() > outcome.statuses["unsupported"] for outcome in outcomes)
    is_clean = ran_everywhere and not findings
    terminal.say(summary, "green" if is_clean else "bold red")
    if findings and session.backend.link:
        terminal.say(f"run: {session.backend.link}")
    return 0 if is_clean else 1


def _hunt_on_each_target(session: Session, plan: Plan, terminal: Terminal) -> list[Outcome]:
    """All at once, and from the same seed."""
    sessions = session.for_each_target()
    tallies = [Counter[str]() for _ in sessions]

    def hunt_on(number: int) -> Outcome:
        def count(statuses: Counter[str]) -> None:
            tallies[number] = statuses.copy()
            show(_tally(sum(tallies, Counter())))

        threads = max(cases_at_once(sessions[number].targets, among=session.targets), 1)
        return hunt(replace(plan, threads=threads), sessions[number].judge, count)

    # No run is recorded yet, so there is none to be cancelled.
    with terminal.status(f"hunting {plan.op}") as show, closing(Background(len(sessions), lambda: None)) as background:
        return list(background.map(hunt_on, range(len(sessions))))


def _record(session: Session, terminal: Terminal, op: str, position: int, finder: int, group: Group) -> list[Result]:
    """Stores, exports and prints the shrunk example of one group of failures, which target number `finder` found.

    It is judged on the other targets too, which shows whether the fault depends on the device.
    """
    case = group.example.case.model_copy(update={"name": group.cause})
    results = [
        session.backend.submit(position + number, each.submission(case))
        for number, each in enumerate(session.for_each_target())
    ]
    folder = free_folder(session.options.out, f"{op}-{group.cause}")
    export_case(folder, case, results[finder], session.options.candidate)
    terminal.show(results[finder])
    inputs = ", ".join(str(tensor) for tensor in case.inputs if tensor is not None)
    terminal.say(f"    {group.count} of the failures; shrunk to {inputs}: {folder / 'report.md'}")
    return results


def _show_remarks(terminal: Terminal, outcome: Outcome) -> None:
    for message, count in outcome.refusals.most_common(_REFUSALS_SHOWN):
        terminal.say(f"unsupported, {count} of the cases: {message}", "cyan")
    # A weak case is a hint for the author of a test, and a drawn one has none.
    outcome.coverage.warnings.pop("weak_case", None)
    terminal.show_coverage(outcome.coverage)
    for reading in outcome.ambiguous:
        terminal.say(str(reading), "yellow")


def _has_used_the_link_up(page: Page, terminal: Terminal) -> bool:
    if is_used_up := page.sent_bytes >= _LINK_BYTES:
        terminal.note(f"the search ends here: the link has carried the {_LINK_BYTES / 1e6:g} MB that it announced")
    return is_used_up


def _restrictions(flags: list[str]) -> dict[str, list[str]]:
    only: dict[str, list[str]] = {}
    for flag in flags:
        name, _, values = flag.partition("=")
        if not values:
            raise InvalidCase("--only", f"write NAME=VALUE or NAME=VALUE,VALUE, not {flag!r}")
        only.setdefault(name.strip(), []).extend(value.strip() for value in values.split(","))
    return only


def _tally(statuses: Counter[str]) -> str:
    return f"{statuses.total()} cases" + "".join(f", {count} {status}" for status, count in statuses.most_common())
