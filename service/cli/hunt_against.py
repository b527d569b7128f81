"""opverify hunt --against."""

from dataclasses import dataclass, field

from opverify.service.cli.session import Session
from opverify.service.cli.terminal import Terminal
from opverify.service.hunt.changes import NO_CHANGE, hunt_changes
from opverify.service.hunt.groups import Group
from opverify.service.hunt.hunt import Outcome, Plan
from opverify.service.reports.export import export_case, free_folder
from opverify.service.reports.report import Report
from opverify.types.run import Result, RunRequest


def hunt_against(session: Session, earlier: Session, plan: Plan, terminal: Terminal) -> int:
    """The exit status, which only a regression makes 1, or a hunt in which nothing ran."""
    with terminal.status(f"hunting for changes in {plan.op}"):
        changes = hunt_changes(plan, earlier.judge, session.judge)
    broken, fixed = changes.broken, changes.fixed
    shares = f"{_share(broken)} cases broken, {_share(fixed)} fixed, {broken.refusals[NO_CHANGE]} {NO_CHANGE}"
    summary = f"{plan.op}, seed {plan.seed}: {shares}"
    findings = _Findings(earlier, session, terminal)
    total = 2 * (len(broken.groups) + len(fixed.groups))
    with session.backend.recording(RunRequest(title=f"hunt {summary}", kind="hunt", total=total)):
        for group in broken.groups:
            findings.record(group, is_broken=True)
        for group in fixed.groups:
            findings.record(group, is_broken=False)
    Report(findings.after, session.options.strict, findings.before, session.backend.link).write(session.options)
    refused = broken.statuses["unsupported"] - broken.refusals[NO_CHANGE]
    is_clean = refused < broken.statuses.total() and not broken.groups
    terminal.say(f"{summary}, {refused} unsupported", "green" if is_clean else "bold red")
    if total and session.backend.link:
        terminal.say(f"run: {session.backend.link}")
    return 0 if is_clean else 1


def _share(outcome: Outcome) -> str:
    return f"{sum(group.count for group in outcome.groups)} of {outcome.statuses.total()}"


@dataclass
class _Findings:
    earlier: Session
    later: Session
    terminal: Terminal
    before: list[Result] = field(default_factory=list)
    after: list[Result] = field(default_factory=list)

    def record(self, group: Group, is_broken: bool) -> None:
        """Stores the shrunk case on both candidates, and exports and prints it for the one that is wrong."""
        name = f"{'broken' if is_broken else 'fixed'}: {group.cause}"
        case = group.example.case.model_copy(update={"name": name})
        for session, results in ((self.earlier, self.before), (self.later, self.after)):
            results.append(session.backend.submit(len(self.before) + len(self.after), session.submission(case)))
        wrong, result = (self.later, self.after[-1]) if is_broken else (self.earlier, self.before[-1])
        folder = free_folder(wrong.options.out, f"{result.op}-{name}")
        export_case(folder, case, result, wrong.options.candidate)
        self.terminal.show(result)
        for each in (self.before[-1], self.after[-1]):
            self.terminal.say(f"    {each.status} on {each.device}")
        self.terminal.say(f"    {group.count} of the cases; the smallest: {folder / 'report.md'}")
