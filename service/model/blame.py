"""Tells a wrong kernel from a runtime that loses precision, and both from a model that no runtime can run well."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from opverify.oracle.core.readings import READINGS, Concern
from opverify.service.model.drift import Drift
from opverify.service.model.exact import Oracle
from opverify.service.model.experiments import Experiments
from opverify.service.model.nodes import Checked
from opverify.service.model.reference import GARBAGE_ERROR, Reference, worst
from opverify.types.dtypes import float_info
from opverify.types.model import Cause, OutputError

SAME_SIZE = 3
"""Errors within this factor of each other may have the same cause."""
_ROUNDINGS_IN_A_MODEL = 10
"""All nodes together may do this many times the harm of one rounding of the inputs."""


@dataclass
class Blame:
    cause: Cause
    node: Checked | None = None
    detail: str = ""


def blame_node(node: Checked) -> Blame:
    """For a node that failed its own check."""
    result = node.result
    readings = [READINGS[each.cause] for each in result.diagnosis if each.cause in READINGS]
    if any(each.concern is not Concern.MEANING for each in readings):
        return Blame("runtime_precision", node, _how_it_loses(node, [each.name for each in readings]))
    causes = [f"{each.cause}: {each.detail}" for each in result.diagnosis[:1]]
    return Blame("wrong_kernel", node, "; ".join([*causes, result.message]))


def _how_it_loses(node: Checked, readings: list[str]) -> str:
    ways = [READINGS[name].meaning for name in readings]
    if node.narrows_input:
        ways.insert(0, "its accuracy_level lets the runtime round its input, at level 4 to 8 bits")
    return "; ".join(ways)


class Inquiry:
    """Into the node-by-node run."""

    def __init__(self, reference: Reference, oracle: Oracle, experiments: Experiments, nodes: Sequence[Checked]):
        self._reference, self._oracle, self._experiments, self._nodes = reference, oracle, experiments, nodes

    def blame(self, errors: Sequence[OutputError], start: Checked | None) -> Blame:
        """`start` is where the drift begins."""
        is_garbage = worst(errors) > GARBAGE_ERROR
        wrong = next((each for each in self._nodes if each.is_wrong), None)
        of_range = self._out_of_range(start) if is_garbage else None
        # A kernel may well go wrong on the infinities that the model gave it.
        if of_range and of_range.node and not (wrong and wrong.order <= of_range.node.order):
            return of_range
        if wrong:
            return blame_node(wrong)
        return self._rounding(errors, start) if is_garbage else Blame("healthy")

    def _out_of_range(self, start: Checked | None) -> Blame | None:
        """If even an ideal runtime gives garbage, and would not if the values fitted their dtype."""
        misfits = self._reference.misfits
        node = Drift(self._nodes).nearest(start, misfits) if start else None
        if start is None or node is None:
            return None
        ideal = self._experiments.trial(self._oracle.ideal, start.id)
        if ideal.error <= GARBAGE_ERROR:
            return None
        spared = self._experiments.with_exact({key for key, _ in misfits}, self._oracle.ideal, start.id)
        found = misfits[node.id]
        # A sensitive model ends far off either way, so there the gain shows only where the drift starts.
        mends_the_start = ideal.drift > GARBAGE_ERROR and spared.drift * SAME_SIZE < min(ideal.drift, 1)
        # An output that does not fit its dtype stays garbage, however it was computed.
        is_hopeless = found.is_overflow and math.isinf(spared.error) and math.isinf(ideal.error)
        if not (spared.error * SAME_SIZE < ideal.error or mends_the_start or is_hopeless):
            return None
        info = float_info(found.dtype)
        if found.is_overflow:
            detail = f"its values reach {found.size:.3g}, and {found.dtype} ends at {float(info.max):.5g}"
            return Blame("model_overflow", node, detail)
        step = float(info.smallest_subnormal)
        detail = f"a row of its values stays below {found.size:.2g}, and {found.dtype}'s finest step is {step:.2g}"
        return Blame("model_underflow", node, detail)

    def _rounding(self, errors: Sequence[OutputError], start: Checked | None) -> Blame:
        """Every node is right, and the outputs are far off all the same."""
        error, is_finite = worst(errors), all(each.is_finite for each in errors)
        if lossy := [each for each in self._nodes if each.is_lossy]:
            honest = self._experiments.honest_errors()
            if not any(min(error, 1) <= SAME_SIZE * worst(each) for each in honest):
                node = start if start and start.is_lossy else max(lossy, key=Drift(self._nodes).gain)
                return Blame("runtime_precision", node, _how_it_loses(node, node.result.readings))
        if not is_finite:
            return self._not_finite(start)
        is_comparable = self._has_16_bits and not any(each.has_other_shape for each in errors)
        if is_comparable and error > _ROUNDINGS_IN_A_MODEL * self._experiments.error_from_inputs():
            return Blame("model_precision", start, "rounding to 16 bits before it loses digits that it needs")
        return Blame("sensitive", start)

    def _not_finite(self, start: Checked | None) -> Blame:
        if origins := self._reference.nan_origins():
            node = next((each for each in self._nodes if each.id in origins), start)
            return Blame("model_nan", node, "it gives NaN from its inputs, even without rounding")
        node = next((each for each in self._nodes[start.order if start else 0 :] if each.is_spoilt), start)
        detail = "rounding before it turns its result into NaN or an infinity"
        if node and node.result.op == "Div":
            detail = "its divisor is 0 after rounding, and is not in the exact model"
        return Blame("model_precision" if self._has_16_bits else "nan_from_rounding", node, detail)

    @property
    def could_lose_more(self) -> bool:
        """Whether anything but float32's roundings may be hidden in the error of a sensitive model."""
        return self._has_16_bits or bool(self._reference.misfits) or any(each.is_lossy for each in self._nodes)

    @property
    def _has_16_bits(self) -> bool:
        return any({"float16", "bfloat16"} & set(each.outputs) for each in self._reference.types.values())
