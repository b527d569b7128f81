"""opverify hunt."""

from argparse import Namespace
from collections import Counter

from opverify.errors import InvalidCase
from opverify.oracle.core.operator import covered_name
from opverify.service.cli.session import Session, open_session
from opverify.service.cli.terminal import Terminal
from opverify.service.hunt.groups import Group
from opverify.service.hunt.hunt import Plan, hunt
from opverify.service.hunt.search import check_restrictions
from opverify.service.reports.export import export_case, free_folder
from opverify.service.reports.report import Report
from opverify.spec.schemas import completed_name
from opverify.types.run import Result, RunRequest

_REFUSALS_SHOWN = 3


def run(options: Namespace) -> int:
    op, terminal = covered_name(completed_name(options.op)), Terminal()
    with open_session(options) as session:
        only = {**session.candidate.scope.hunt_only, **_restrictions(options.only)}
        plan = Plan(op, options.seconds, options.seed, options.cases, only, options.strict, options.first)
        plan.requires = session.candidate.scope.requires
        check_restrictions(op, only)
        session.invite(f"generated cases of {op}, for about {options.seconds:g} seconds")
        session.wait_until_ready()
        with terminal.status(f"hunting {op}") as show:
            outcome = hunt(plan, session.judge, lambda statuses: show(_tally(statuses)))
        summary = f"{op}, seed {plan.seed}: {_tally(outcome.statuses)}"

        request = RunRequest(title=f"hunt {summary}", kind="hunt", total=len(outcome.groups))
        with session.backend.recording(request):
            results = [_record(session, terminal, op, position, group) for position, group in enumerate(outcome.groups)]
        Report(results, options.strict, link=session.backend.link).write(options)
    for message, count in outcome.refusals.most_common(_REFUSALS_SHOWN):
        terminal.say(f"unsupported, {count} of the cases: {message}", "cyan")
    # A weak case is a hint for the author of a test, and a drawn one has none.
    outcome.coverage.warnings.pop("weak_case", None)
    terminal.show_coverage(outcome.coverage)
    for reading in outcome.ambiguous:
        terminal.say(str(reading), "yellow")
    ran_any = outcome.statuses.total() > outcome.statuses["unsupported"]
    is_clean = ran_any and not outcome.groups
    terminal.say(summary, "green" if is_clean else "bold red")
    if outcome.groups and session.backend.link:
        terminal.say(f"run: {session.backend.link}")
    return 0 if is_clean else 1


def _record(session: Session, terminal: Terminal, op: str, position: int, group: Group) -> Result:
    """Stores, exports and prints the shrunk example of one group of failures."""
    case = group.example.case.model_copy(update={"name": group.cause})
    result = session.backend.submit(position, session.submission(case))
    folder = free_folder(session.options.out, f"{op}-{group.cause}")
    export_case(folder, case, result, session.options.candidate)
    terminal.show(result)
    inputs = ", ".join(str(tensor) for tensor in case.inputs if tensor is not None)
    terminal.say(f"    {group.count} of the failures; shrunk to {inputs}: {folder / 'report.md'}")
    return result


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
