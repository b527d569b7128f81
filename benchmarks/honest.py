"""Looks for false alarms by judging an honest candidate on generated cases: python -m benchmarks.honest"""

import multiprocessing
import random
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks import plain
from benchmarks.measure import header, row
from opverify.client.callables import call
from opverify.errors import OpverifyError, Unsupported
from opverify.formats import native
from opverify.oracle.core.operator import Operator, covered_name, operators
from opverify.oracle.generation.generator import SIZES, CaseGenerator
from opverify.service.candidates.base import Candidate, Computed, NoOutputs
from opverify.service.candidates.local import open_candidate, parse_spec
from opverify.service.hunt.groups import causes
from opverify.service.hunt.search import Judge
from opverify.service.settings import Settings
from opverify.service.verification.engine import Engine
from opverify.spec.schemas import completed_name
from opverify.types.candidate import Problem
from opverify.types.case import Case
from opverify.types.verdict import Finding, Verdict

_ROUND_OF_SIZES = ("model", "small", "small", "medium", "small", "small")
# A large case takes seconds.
_LARGE_EVERY = 200
_STATUSES = ("pass", "ambiguous", "fail", "unsupported", "error")


@dataclass
class Judged:
    op: str
    size: str
    status: str
    cause: str | None
    file: Path | None


class _Plain(Candidate):
    name = "plain numpy"

    def compute(self, operator: Operator) -> Computed | NoOutputs:
        try:
            outputs = call(plain.compute, operator.node.case, len(operator.outputs))
        except Unsupported as refusal:
            return NoOutputs(Problem.of_candidate(refusal))
        if len(outputs) < len(operator.outputs):
            return NoOutputs(Problem(status="unsupported", message="there is no plain form of this optional output"))
        return Computed(outputs)


def draw_case(ops: list[str], seed: int, number: int) -> tuple[Case, str]:
    """A case and its size. The operators take turns, and so do the sizes of each."""
    turn, position = divmod(number, len(ops))
    op = ops[position]
    source = random.Random(f"{seed} {op} {turn}")
    size = _ROUND_OF_SIZES[(turn + position) % len(_ROUND_OF_SIZES)]
    if size == "small" and source.randrange(_LARGE_EVERY) == 0:
        size = "large"
    case = operators()[op].draw(CaseGenerator(op, source.randint, size=size))
    return case.model_copy(update={"name": f"{op}-{seed}-{turn}"}), size


@contextmanager
def _open_judge(options: Namespace) -> Iterator[Judge]:
    settings = Settings.from_flags({"device": options.device, "workers": 1})
    with closing(Engine(settings)) as engine:
        is_plain = options.candidate == "plain"
        candidate = _Plain() if is_plain else open_candidate(parse_spec(options.candidate), settings, engine.gpus)
        with closing(candidate):
            yield lambda case: engine.evaluate(candidate.submission(case, settings.limits)).verdict


def _judge_share(options: Namespace, ops: list[str], job: int) -> list[Judged]:
    """Judges the cases that fall to process number `job`, and writes out those that fail."""
    judged = []
    with _open_judge(options) as judge:
        for number in range(job, options.cases, options.jobs):
            case, size = draw_case(ops, options.seed, number)
            try:
                verdict = judge(case)
            except Exception as crash:
                # One crash of the oracle must not lose the hours of cases around it.
                verdict = Verdict(status="fail", message=repr(crash), diagnosis=[Finding(cause="crash", detail="")])
            cause = next(iter(causes(verdict, strict=False)), None)
            file = None
            if cause is not None:
                file = options.out / f"{case.name}.json"
                options.out.mkdir(parents=True, exist_ok=True)
                file.write_text(native.write([case.model_copy(update={"note": verdict.message})]))
                print(f"{verdict.status} {file} ({size}, {cause}): {verdict.message[:200]}", file=sys.stderr)
            judged.append(Judged(case.op, size, verdict.status, cause, file))
    return judged


def _print_tables(judged: list[Judged]) -> None:
    header("size", "cases", *_STATUSES)
    for size in (*SIZES, "all"):
        counts = Counter(each.status for each in judged if size in (each.size, "all"))
        row(size, counts.total(), *(counts[status] for status in _STATUSES))
    files: dict[tuple[str, str | None], list[Path | None]] = defaultdict(list)
    for each in judged:
        if each.cause is not None:
            files[each.op, each.cause].append(each.file)
    if files:
        header("operator", "cause", "cases", "first")
    for (op, cause), found in sorted(files.items()):
        row(op, cause, len(found), found[0])


def main(arguments: list[str] | None = None) -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=20_000)
    parser.add_argument("--with", dest="candidate", default="plain", help="plain, or what `opverify check` takes")
    parser.add_argument("--op", nargs="+", action="extend", help="by default all that the candidate may have")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="processes; the cases do not depend on it")
    parser.add_argument("--device")
    parser.add_argument("--out", type=Path, default=Path("opverify-findings/honest"), help="for the failing cases")
    options = parser.parse_args(arguments)
    if min(options.cases, options.jobs) < 1:
        parser.error("--cases and --jobs must be at least 1")
    try:
        every_op = sorted(plain.IMPLEMENTATIONS if options.candidate == "plain" else operators())
        judge_share = partial(
            _judge_share, options, [covered_name(completed_name(op)) for op in options.op or every_op]
        )
        if options.jobs == 1:
            judged = judge_share(0)
        else:
            # A fork after a device has been opened hangs.
            with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
                judged = [each for share in pool.map(judge_share, range(options.jobs)) for each in share]
    except OpverifyError as problem:
        parser.error(str(problem))
    _print_tables(judged)
    statuses = {each.status for each in judged}
    # A candidate that gave no output at all has shown nothing.
    is_clean = "fail" not in statuses and not statuses.isdisjoint({"pass", "ambiguous"})
    return 0 if is_clean else 1


if __name__ == "__main__":
    sys.exit(main())
