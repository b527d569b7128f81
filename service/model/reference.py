"""The model computed without rounding, and other runs measured against it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from opverify.service.model.exact import Oracle
from opverify.service.model.measures import Misfit, compare_output, misfit, tensors_in
from opverify.service.model.outline import Outline
from opverify.service.model.samples import Sample, SampleFile
from opverify.service.model.scenario import Scenario
from opverify.service.model.values import Value, dtype_of, exact_values, is_tensor, rounded
from opverify.service.model.visit import Compute, Visit, VisitId
from opverify.service.model.walk import Walk
from opverify.types.model import OutputError

GARBAGE_ERROR = 0.1
"""An output that is further off than this, as a root mean square, is of no use."""
AllOutputs = Mapping[tuple[str, str], Value]
"""By name and pass."""


@dataclass(frozen=True)
class NodeTypes:
    inputs: list[str | None]
    outputs: list[str | None]
    """None for an omitted one, and for what is no tensor."""


class Reference:
    def __init__(self, walk: Walk, scenario: Scenario, oracle: Oracle) -> None:
        self.walk, self.scenario, self._oracle = walk, scenario, oracle
        self.misfits: dict[VisitId, Misfit] = {}
        self.types: dict[str, NodeTypes] = {}
        self._samples: dict[tuple[str, str], Sample] = {}
        self._sample_file = SampleFile()
        self._nan_sources: dict[VisitId, set[VisitId]] = {}
        """For each visit that gives NaN, those that it read."""
        self.visits = 0
        self.outlines: list[Outline] = []
        self._last: set[VisitId] = set()
        self.outputs = scenario.run(self._run_pass)

    def nan_origins(self) -> set[VisitId]:
        """The visits at which the NaNs in the exact outputs begin."""
        with_nan = self._nan_sources
        reached = list(self._last & with_nan.keys())
        seen = set(reached)
        for each in reached:
            reached += (earlier := (with_nan[each] & with_nan.keys()) - seen)
            seen |= earlier
        return {each for each in reached if not with_nan[each] & with_nan.keys()}

    def drift(self, visit: Visit, outputs: Sequence[Value]) -> float | None:
        """The relative error of the worst of the visit's outputs. None if the exact run has none of them."""
        return max((self._sample_file.drift(*each) for each in self._with_samples(visit, outputs)), default=None)

    def is_spoilt(self, visit: Visit, outputs: Sequence[Value]) -> bool:
        """Whether they have a NaN or an infinity that the exact run has not."""
        return any(sample.is_spoilt_in(value) for sample, value in self._with_samples(visit, outputs))

    def _with_samples(self, visit: Visit, outputs: Sequence[Value]) -> Iterator[tuple[Sample, Value]]:
        for name, value in zip(visit.output_names, outputs, strict=True):
            if (sample := self._samples.get((visit.path + name, visit.turn))) and is_tensor(value):
                yield sample, value

    def errors(self, outputs: AllOutputs, against: AllOutputs | None = None) -> list[OutputError]:
        """The worst first, and by default against the exact outputs.

        Caches show in the step that reads them, so they count only if there is nothing else.
        """
        caches = set(self.scenario.caches.values())
        chosen = [each for each in self.outputs if each[0] not in caches] or list(self.outputs)
        # A run that takes another branch, or fewer turns, does not reach every cut.
        reached = (each for each in chosen if each in outputs)
        errors = [compare_output(output_label(key), outputs[key], (against or self.outputs)[key]) for key in reached]
        return sorted(filter(None, errors), key=lambda each: -each.relative_error)

    def errors_of(self, compute: Compute, walk: Walk | None = None) -> list[OutputError]:
        """Of a run with `compute` at every node, of this model or of a changed one."""

        def run_pass(inputs: dict[str, Value], name: str) -> dict[str, Value]:
            values = (walk or self.walk).run(inputs, compute, name).values
            return {name: rounded(value) for name, value in values.items()}

        return self.errors(self.scenario.run(run_pass))

    def _run_pass(self, inputs: dict[str, Value], name: str) -> dict[str, Value]:
        outputs = self.walk.run(inputs, self._noted, name)
        self._last = self._last.union(*outputs.sources.values())
        return outputs.values

    def _noted(self, visit: Visit) -> list[Value]:
        outputs = self._oracle.exact(visit)
        self.visits += 1
        self.outlines.append(Outline.of(visit, outputs))
        named = dict(zip(visit.output_names, outputs, strict=True))
        self.types[visit.key] = NodeTypes(
            _dtypes(visit.inputs), _dtypes([named.get(each) for each in visit.node.output])
        )
        for name, value in named.items():
            if is_tensor(value) and tensors_in(value):
                sample = self._samples[visit.path + name, visit.turn] = self._sample_file.add(value)
                if not sample.is_finite and np.isnan(exact_values(value)).any():
                    self._nan_sources[visit.id] = visit.sources
            if found := misfit(value):
                self.misfits.setdefault(visit.id, found)
        return outputs


def output_label(output: tuple[str, str]) -> str:
    name, pass_name = output
    return f"{name} ({pass_name})" if pass_name else name


def worst(errors: Sequence[OutputError]) -> float:
    return max((each.relative_error for each in errors), default=0.0)


def _dtypes(values: Sequence[Value]) -> list[str | None]:
    return [dtype_of(each) if is_tensor(each) else None for each in values]
