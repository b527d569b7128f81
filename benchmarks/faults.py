"""How many planted faults `hunt` catches and names, beside fixed test sets: python -m benchmarks.faults"""

import tempfile
from argparse import ArgumentParser
from collections.abc import Iterable
from contextlib import closing
from functools import cache
from pathlib import Path

from benchmarks.measure import header, row
from benchmarks.node_tests import write_node_tests
from benchmarks.planted import FAULTS, Fault
from opverify import load_cases
from opverify.case import Case
from opverify.formats import fixtures_folder
from opverify.verdict import Verdict
from service.engine import Engine
from service.hunt.hunt import Outcome, Plan, hunt
from service.hunt.search import Judge
from service.settings import Settings
from service.sources import open_source


def judge_of(fault: Fault, folder: Path, engine: Engine) -> tuple[Judge, Plan]:
    source = open_source(str(fault.plant(folder)), engine.settings)

    def judge(case: Case) -> Verdict:
        return engine.verify(case, source.submission(case)).verdict

    return judge, Plan(fault.op, only=source.hunt_only, first=True, shrinks=False)


def is_named(fault: Fault, outcome: Outcome) -> bool:
    """Only the first cause reported counts."""
    return bool(outcome.groups) and outcome.groups[0].cause == fault.cause


def _catches(judge: Judge, cases: Iterable[Case]) -> bool:
    """By values alone, as those suites' own runners compare. A write past the end does not count."""
    verdicts = map(judge, sorted(cases, key=lambda case: sum(each.size for each in case.inputs if each)))
    return any(
        output.diff is None or output.diff.mismatches for v in verdicts if v.status == "fail" for output in v.outputs
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the faults whose operator or name holds this")
    chosen = parser.parse_args().only
    faults = [fault for fault in FAULTS if chosen in f"{fault.op} {fault.name}"]
    totals = {"caught": 0, "named": 0, "node tests": 0, "seeds": 0}
    header("operator", "fault", "caught after, s", "diagnosis", "node tests", "seeds")
    with tempfile.TemporaryDirectory() as scratch, closing(Engine(Settings())) as engine:

        @cache
        def node_tests(op: str) -> list[Case]:
            write_node_tests(op, Path(scratch, op))
            return [case.model_copy(update={"atol": 1e-7, "rtol": 1e-3}) for case in load_cases(Path(scratch, op))]

        for number, fault in enumerate(faults):
            judge, plan = judge_of(fault, Path(scratch, str(number)), engine)
            outcome = hunt(plan, judge)
            if outcome.statuses["error"]:
                raise SystemExit(f"{fault.name} does not run: {outcome.groups[0].example.verdict.message}")
            fixed = (
                _catches(judge, node_tests(fault.op)),
                _catches(judge, load_cases(fixtures_folder() / "seeds", fault.op)),
            )
            for name, counts in zip(totals, (bool(outcome.groups), is_named(fault, outcome), *fixed), strict=True):
                totals[name] += counts
            cause = (
                outcome.groups[0].cause + ("" if is_named(fault, outcome) else " (not named)")
                if outcome.groups
                else None
            )
            row(
                fault.op, fault.name, outcome.first_failure_after, cause, *("caught" if each else "-" for each in fixed)
            )
    print(f"\nOf {len(faults)} faults: " + ", ".join(f"{name} {count}" for name, count in totals.items()))


if __name__ == "__main__":
    main()
