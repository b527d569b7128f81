"""Takes work to the machine that has its device. Without a fleet that is always this one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from opverify.errors import InvalidCase, NoAdapter
from opverify.service.verification.engine import Engine
from opverify.service.verification.verify import Evaluation
from opverify.service.workers.device_names import fitting
from opverify.types.candidate import BuiltInSpec, OnnxRuntimeSpec, ProgramSpec, ServedSpec
from opverify.types.case import Case
from opverify.types.device import Device
from opverify.types.request import Submission
from opverify.types.verdict import Verdict

Outcome = TypeVar("Outcome")


@dataclass
class Site:
    """Where a job has arrived."""

    engine: Engine
    spec: ServedSpec
    """The candidate, as that engine names it."""
    device: Device | None = None
    """On a host: the device, as the fleet names it."""

    def evaluate(self, submission: Submission) -> Evaluation:
        evaluation = self.engine.evaluate(submission.model_copy(update={"candidate": self.spec}))
        return self.label(evaluation, submission.candidate)

    def label(self, evaluation: Evaluation, asked_for: ServedSpec) -> Evaluation:
        """Says on which host it was judged."""
        if self.device is None:
            return evaluation
        verdict = evaluation.verdict
        if isinstance(asked_for, OnnxRuntimeSpec):
            verdict.device = asked_for.heading_on(self.device)
        else:
            evaluation.adapter, verdict.device = self.device, self.device.id
        return evaluation


Job = Callable[[Site], Outcome]
"""One case's work. It may be pickled, and so may what it returns or raises."""


class Dispatcher:
    address: str | None = None
    """Where hosts join."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def devices(self) -> list[Device]:
        return self.engine.gpus.devices()

    def has_left(self, heading: str) -> bool:
        """Whether the results under this heading are from a host that is no longer there."""
        return False

    def places(self, spec: ServedSpec) -> int:
        """How many calls of `run` keep the hosts of this candidate busy. 0 if it runs on this machine."""
        return 0

    def run(
        self, spec: ServedSpec, jobs: Sequence[Job[Outcome]], *, is_bulk: bool = False, is_timed: bool = False
    ) -> list[Outcome]:
        """The outcomes of the first jobs: at least one, but a host hands the others back when its time slice is up.

        Bulk work lets other work go first.
        """
        if isinstance(spec, OnnxRuntimeSpec) and spec.device:
            raise InvalidCase("device", "ONNX Runtime picks its own device, and no such host of a fleet has it")
        return [job(Site(self.engine, spec)) for job in jobs]

    def verify(self, case: Case, spec: ServedSpec, *, with_tensors: bool, timed: bool) -> Verdict:
        if isinstance(spec, BuiltInSpec | ProgramSpec) and spec.device and not self.places(spec):
            # The engine would refuse a wrong name too, but it knows only this machine's devices.
            with suppress(NoAdapter):
                fitting(self.devices(), spec.device)
        job = partial(_verify, case, spec, with_tensors, timed)
        return self.run(spec, [job], is_timed=timed)[0]

    def close(self) -> None:
        """Calls in progress on hosts raise Stopped. The engine stays open."""


def _verify(case: Case, spec: ServedSpec, with_tensors: bool, timed: bool, site: Site) -> Verdict:
    return site.label(site.engine.verify(case, site.spec, with_tensors=with_tensors, timed=timed), spec).verdict
