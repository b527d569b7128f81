"""The functions that a cell's `activations` may name."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from opverify.errors import unknown
from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.core.node import Node
from opverify.oracle.ops.elementwise.activations import ACTIVATIONS
from opverify.types.dtypes import Array

PARAMETERS: dict[str, dict[str, float]] = {
    "Sigmoid": {},
    "Tanh": {},
    "Relu": {},
    "Affine": {"alpha": 1.0, "beta": 0.0},
    "LeakyRelu": {"alpha": float(np.float32(0.01))},
    "ThresholdedRelu": {"alpha": 1.0},
    "ScaledTanh": {"alpha": math.nan, "beta": math.nan},
    "HardSigmoid": {"alpha": float(np.float32(0.2)), "beta": 0.5},
    "Elu": {"alpha": 1.0},
    "Softsign": {},
    "Softplus": {},
}
"""What each function takes, with the defaults. NaN stands for none."""
_FORMULAS: dict[str, Callable[..., Estimate]] = ACTIVATIONS | {
    "Tanh": functions.tanh,
    "Relu": lambda x: functions.clamp(x, 0, math.inf),
    "Affine": lambda x, alpha, beta: x * alpha + beta,
    # Unlike the operator of this name, it keeps x at the threshold.
    "ThresholdedRelu": lambda x, alpha: Estimate(x.precision, np.where(x.value >= alpha, x.value, 0)),
    "ScaledTanh": lambda x, alpha, beta: functions.tanh(x * beta) * alpha,
}
_BY_LOWER_CASE = {name.lower(): name for name in PARAMETERS}


@dataclass(frozen=True)
class Activation:
    name: str
    parameters: Mapping[str, float]
    clip: float | None
    """Limits the magnitude of the argument."""

    def __call__(self, x: Estimate) -> Estimate:
        y = self._of_exact(Estimate(x.precision, x.value))
        if not x.precision.tracks_errors:
            return y

        def values(argument: Array) -> Array:
            return self._of_exact(Estimate(x.precision.tracking(False), argument)).value

        # Trying both ends of the argument's interval also covers kinks and jumps.
        y = y.off_by(lambda: functions.moved(x, y.value, values))
        return replace(y, overflows=y.overflows | x.overflows)

    def _of_exact(self, x: Estimate) -> Estimate:
        if self.clip is not None:
            x = Estimate(x.precision, np.clip(x.value, -self.clip, self.clip))
        return _FORMULAS[self.name](x, **self.parameters)


def parse_activations(node: Node, defaults: Sequence[str], directions: int) -> list[list[Activation]]:
    """For each direction. Only a function that takes an alpha or a beta consumes one."""
    count = len(defaults)
    names = node.attributes["activations"] or list(defaults) * directions
    # RNN's own default lists a function for each of two directions, however many the node has.
    if len(names) != count * directions and (count, len(names)) != (1, 2):
        node.refuse("activations", f"needs {count} for each direction, so {count * directions}, not {len(names)}")
    clip = node.attributes["clip"]
    if clip is not None and not clip >= 0:
        node.refuse("clip", f"must be 0 or more, not {clip}")
    given = {name: iter(node.attributes[f"activation_{name}"] or []) for name in ("alpha", "beta")}
    parsed = []
    for written in names:
        if (name := _BY_LOWER_CASE.get(written.lower())) is None:
            node.refuse("activations", unknown("activation", written, PARAMETERS))
        parameters = {each: next(given[each], default) for each, default in PARAMETERS[name].items()}
        for each, value in parameters.items():
            if math.isnan(value):
                node.refuse(f"activation_{each}", f"{name} needs a number here")
        parsed.append(Activation(name, parameters, clip))
    return [parsed[start : start + count] for start in range(0, count * directions, count)]
