"""What lies between an expert's two layers."""

import math
from dataclasses import dataclass, replace

import numpy as np

from opverify.oracle.bounds import functions
from opverify.oracle.bounds.estimate import Estimate
from opverify.oracle.core.node import Node
from opverify.oracle.core.readings import FORMULA_BREAKS_DOWN, Reading
from opverify.oracle.ops.elementwise.activations import ACTIVATIONS, gelu
from opverify.oracle.ops.recurrences.shapes import within_range

ERF_GELU = Reading("erf_gelu", "the experts' gelu is the exact one, and not ONNX Runtime's approximation by tanh")
FUNCTIONS = ("relu", "gelu", "silu", "identity", "relu2", "swiglu", "geglu")
GATED = ("swiglu", "geglu")
SEPARATE, INTERLEAVED, CONCATENATED = range(3)
_STEEPEST_SWISH = 1.1


@dataclass(frozen=True)
class Activation:
    """function(gate), times the linear part if there is one."""

    function: str
    fusion: int
    """How fc1 holds the linear part beside the gate. With SEPARATE that comes from fc3, or there is none."""
    alpha: float
    beta: float
    limit: float
    limits_result: bool
    """Whether the limit is on the activated gate, and not on the gate itself."""

    @classmethod
    def of(cls, node: Node) -> "Activation":
        function, attributes = node.choice("activation_type", FUNCTIONS), node.attributes
        fusion = within_range(node, "swiglu_fusion", SEPARATE, CONCATENATED)
        has_fc3 = node.optional("fc3_experts_weights") is not None
        if function not in GATED:
            fusion = SEPARATE
        elif has_fc3 and (fusion != SEPARATE or function == "geglu"):
            node.refuse("fc3_experts_weights", "must be left out where fc1 holds both the gate and the linear part")
        elif not has_fc3 and fusion == SEPARATE:
            node.refuse("swiglu_fusion", f"must be 1 or 2 for {function} without fc3")
        elif not has_fc3:
            node.choices["swiglu_fusion"] = (INTERLEAVED, CONCATENATED)
        limits_result = node.flag("swiglu_limit_after_activation")
        if function != "swiglu":
            if limits_result:
                node.refuse("swiglu_limit_after_activation", f"needs swiglu, not {function}")
            return cls(function, fusion, 1.0, 0.0, math.inf, False)
        limit = math.inf if attributes["swiglu_limit"] is None else attributes["swiglu_limit"]
        if not limit >= 0:
            node.refuse("swiglu_limit", f"must not be negative, and is {limit}")
        return cls(
            function, fusion, attributes["activation_alpha"], attributes["activation_beta"], limit, limits_result
        )

    def parts(self, inter: int) -> tuple[slice, slice]:
        """Where the gate and the linear part lie among the results of fc1, followed by those of any fc3."""
        return (np.s_[::2], np.s_[1::2]) if self.fusion == INTERLEAVED else (np.s_[:inter], np.s_[inter:])

    def apply(self, gate: Estimate, linear: Estimate | None, dtype: str) -> Estimate:
        """Each step may be stored in the tensors' `dtype`."""
        if self.limits_result:
            activated = self._limited(self._activated(gate), -math.inf)
        else:
            activated = self._activated(self._limited(gate, -math.inf))
        activated = activated.stored_as(dtype)
        if linear is None:
            return activated
        linear = self._limited(linear, -self.limit)
        return (activated * (linear + self.beta if self.beta else linear)).stored_as(dtype)

    def _limited(self, x: Estimate, low: float) -> Estimate:
        if math.isinf(self.limit):
            return x
        limit = Estimate.constant(x.precision, self.limit)
        return functions.clamp(x, low, self.limit).off_by(lambda: limit.error * (np.abs(x.value) >= self.limit))

    def _activated(self, x: Estimate) -> Estimate:
        if self.function == "identity":
            return x
        if self.function in ("relu", "relu2"):
            y = functions.clamp(x, 0, math.inf)
            return y if self.function == "relu" else y * y
        formula = replace(x, precision=x.precision.breaking_down_under(FORMULA_BREAKS_DOWN))
        if self.function in ("gelu", "geglu"):
            y = gelu(formula, "none" if self.function == "gelu" and x.precision.node.reads(ERF_GELU) else "tanh")
        else:
            y = ACTIVATIONS["Swish"](replace(formula, error=0.0), self.alpha).off_by(lambda: _STEEPEST_SWISH * x.error)
        return replace(y, precision=x.precision)
