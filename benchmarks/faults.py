"""How many planted faults `hunt` catches and names, beside the usual tests: python -m benchmarks.faults"""

import multiprocessing
import tempfile
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.measure import header, row
from benchmarks.node_tests import write_node_tests
from benchmarks.planted import NUMPY_FAULTS, STARTER_FAULTS, ChangedKernel, EditedStarter, Fault, candidate_of
from benchmarks.planted.ordinary import ordinary_case
from opverify import load_cases
from opverify.client.callables import call
from opverify.errors import InvalidCase, NotCovered
from opverify.formats import fixtures_folder
from opverify.oracle.core.operator import resolve
from opverify.service.candidates.base import Candidate
from opverify.service.candidates.local import open_candidate, parse_spec
from opverify.service.hunt.hunt import Outcome, Plan, hunt
from opverify.service.hunt.search import Judge
from opverify.service.settings import Settings
from opverify.service.verification.engine import Engine
from opverify.types.case import Case
from opverify.types.verdict import Verdict

_ALL_FAULTS: list[Fault] = [*STARTER_FAULTS, *NUMPY_FAULTS]
# rtol and atol for `assert_allclose`: what kernel tests commonly use, and the defaults of PyTorch's assert_close.
_TOLERANCES = {
    "allclose, loose": {"float32": (1e-3, 1e-3), "float16": (1e-2, 1e-2)},
    "allclose, PyTorch's": {"float32": (1.3e-6, 1e-5), "float16": (1e-3, 1e-5)},
}
_TESTS = ("node tests", "seeds", *_TOLERANCES)
_CAUGHT, _MISSED, _FALSE_ALARM, _NOT_RUN = "caught", "-", "false alarm", "not run"


@dataclass
class _Score:
    caught_after: float | None
    cause: str | None
    is_named: bool
    tests: dict[str, str]
    """What each of the usual tests made of the fault."""
    set_aside: int = 0
    """Failures that the kernel has without the fault too."""


def _open(text: str, engine: Engine) -> Candidate:
    return open_candidate(parse_spec(text), engine.settings, engine.gpus)


def _judge(candidate: Candidate, engine: Engine) -> Judge:
    return lambda case: engine.verify(case, candidate.submission(case).candidate).verdict


def judge_of(fault: EditedStarter, folder: Path, engine: Engine) -> tuple[Judge, Plan]:
    candidate = _open(str(fault.plant(folder)), engine)
    return _judge(candidate, engine), Plan(
        fault.op, only=candidate.scope.hunt_only, requires=candidate.scope.requires, first=True, shrinks=False
    )


class Controlled:
    """Judges a changed kernel. A failure counts only if the kernel without the change does not fail there too."""

    def __init__(self, fault: ChangedKernel, engine: Engine, stack: ExitStack) -> None:
        candidates = (_open(candidate_of(fault, is_faulty), engine) for is_faulty in (True, False))
        self._faulty, self._honest = (_judge(stack.enter_context(closing(each)), engine) for each in candidates)
        self.set_aside = 0

    def __call__(self, case: Case) -> Verdict:
        if len(resolve(case).largest_outputs) > 1 and not self._honest(case).ok:
            # Most of these kernels give only the first output.
            first_only = {"output_count": 1, "output_names": None, "expected": case.expected and case.expected[:1]}
            with suppress(InvalidCase):
                case = resolve(case.model_copy(update={**first_only, "declared": None})).node.case
        verdict = self._faulty(case)
        if verdict.status == "fail" and self._honest(case).status == "fail":
            self.set_aside += 1
            return Verdict(status="ambiguous")
        return verdict


def is_named(fault: Fault, outcome: Outcome) -> bool:
    """Only the first cause reported counts."""
    return bool(outcome.groups) and outcome.groups[0].cause == fault.cause


def _catches(judge: Judge, cases: Iterable[Case]) -> str:
    """By values alone, as those suites' own runners compare. A write past the end does not count."""
    verdicts = map(judge, sorted(cases, key=lambda case: sum(each.size for each in case.inputs if each)))
    outputs = (output for verdict in verdicts if verdict.status == "fail" for output in verdict.outputs)
    return _CAUGHT if any(output.diff is None or output.diff.mismatches for output in outputs) else _MISSED


@cache
def _node_tests(op: str) -> list[Case]:
    cases: list[Case] = []
    with tempfile.TemporaryDirectory() as scratch:
        write_node_tests(op, Path(scratch))
        for folder in Path(scratch).iterdir():
            with suppress(NotCovered):
                cases += load_cases(folder)
    return [case.model_copy(update={"atol": 1e-7, "rtol": 1e-3}) for case in cases]


def _allclose_tests(fault: ChangedKernel) -> dict[str, str]:
    """A tolerance that the kernel misses without the fault too tells nothing about the fault."""
    case = ordinary_case(fault.op, fault.dtype)
    right = resolve(case).answers()[0].rounded().astype(np.float64)
    honest, faulty = (call(fault.function(is_faulty), case)[0].astype(np.float64) for is_faulty in (False, True))

    def outcome(rtol: float, atol: float) -> str:
        if not np.allclose(honest, right, rtol, atol):
            return _FALSE_ALARM
        return _MISSED if np.allclose(faulty, right, rtol, atol) else _CAUGHT

    # Integers are compared exactly.
    return {name: outcome(*by_dtype.get(fault.dtype, (0, 0))) for name, by_dtype in _TOLERANCES.items()}


def _measure(number: int, cases: int | None, seconds: float, hunts_only: bool) -> _Score:
    fault = _ALL_FAULTS[number]
    with ExitStack() as stack:
        engine = stack.enter_context(closing(Engine(Settings())))
        if isinstance(fault, EditedStarter):
            judge, plan = judge_of(fault, Path(stack.enter_context(tempfile.TemporaryDirectory()), "kernel"), engine)
        else:
            judge, plan = Controlled(fault, engine, stack), Plan(fault.op, first=True, shrinks=False)
        plan.cases, plan.seconds = cases, seconds
        outcome = hunt(plan, judge)
        for group in outcome.groups:
            if group.example.verdict.status == "error":
                raise SystemExit(f"{fault.op}: {fault.name} does not run: {group.example.verdict.message}")
        cause = outcome.groups[0].cause if outcome.groups else None
        score = _Score(outcome.first_failure_after, cause, is_named(fault, outcome), dict.fromkeys(_TESTS, _NOT_RUN))
        score.set_aside = judge.set_aside if isinstance(judge, Controlled) else 0
        if not hunts_only:
            score.tests["node tests"] = _catches(judge, _node_tests(fault.op))
            if isinstance(fault, EditedStarter):
                score.tests["seeds"] = _catches(judge, load_cases(fixtures_folder() / "seeds", fault.op))
            else:
                score.tests |= _allclose_tests(fault)
    return score


def _label(fault: Fault) -> str:
    return f"{fault.op} {fault.dtype if isinstance(fault, ChangedKernel) else 'WGSL'}"


def _summarise(title: str, scores: list[_Score]) -> None:
    caught = sum(each.cause is not None for each in scores)
    named = sum(each.is_named for each in scores)
    print(f"\nOf {len(scores)} faults in {title}, a hunt catches {caught} and names {named}.")
    for test in _TESTS:
        counts = Counter(each.tests[test] for each in scores)
        if counts[_NOT_RUN] < len(scores):
            alarms = f"; {counts[_FALSE_ALARM]} kernels fail it without their fault" if counts[_FALSE_ALARM] else ""
            print(f"- {test}: {counts[_CAUGHT]} caught{alarms}")
    if set_aside := sum(each.set_aside for each in scores):
        print(f"- {set_aside} failing cases were set aside, since the kernel fails them without its fault too")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", default=[""], help="the faults whose kernel and name hold one of these")
    parser.add_argument("--jobs", type=int, default=1, help="how many faults to hunt at a time")
    parser.add_argument("--seconds", type=float, default=Plan.seconds, help="for each hunt")
    parser.add_argument("--cases", type=int, help="the most cases in each hunt")
    parser.add_argument("--hunts-only", action="store_true", help="leave out the other tests")
    given = parser.parse_args()
    numbers = [
        number
        for number, fault in enumerate(_ALL_FAULTS)
        if any(words in f"{_label(fault)} {fault.name}" for words in given.only)
    ]
    measure = partial(_measure, cases=given.cases, seconds=given.seconds, hunts_only=given.hunts_only)
    scores: dict[str, list[_Score]] = {}
    header("kernel", "fault", "caught after, s", "diagnosis", *_TESTS)
    with ProcessPoolExecutor(given.jobs, multiprocessing.get_context("spawn")) as pool:
        for number, score in zip(numbers, pool.map(measure, numbers), strict=True):
            fault = _ALL_FAULTS[number]
            scores.setdefault("WGSL starters" if fault in STARTER_FAULTS else "numpy kernels", []).append(score)
            remark = "" if score.is_named else f" (not {fault.cause or 'named'})"
            row(
                _label(fault),
                fault.name,
                score.caught_after,
                score.cause and score.cause + remark,
                *score.tests.values(),
            )
    for title, each in scores.items():
        _summarise(title, each)


if __name__ == "__main__":
    main()
