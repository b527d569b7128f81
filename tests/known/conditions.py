"""Conditions with which several families recognise a peer's fault."""

import math

import numpy as np

from opverify.oracle.core.operator import resolve

NO_FLOAT64 = "WGSL has no float64, and the kernels only add, multiply, compare and move it"


def where_input(ops, condition):
    """`condition` receives the resolved operator, and its first input in float64."""
    return lambda case, verdict: case.op in ops and condition(resolve(case), case.inputs[0].numpy().astype(float))


def where_attributes(ops, condition):
    """`condition` takes the resolved operator and its attributes."""
    return lambda case, verdict: case.op in ops and condition(op := resolve(case), op.node.attributes)


def diagnosed(cause):
    return lambda case, verdict: cause in [finding.cause for finding in verdict.diagnosis]


def has_non_finite(x):
    return not np.isfinite(x.numpy().astype(float)).all()


def magnitude(tensor):
    return np.abs(tensor.numpy().astype(float))


def worst(verdict):
    return [each for output in verdict.outputs if output.diff for each in output.diff.worst if each.used > 1]


def stalls(op, x):
    """More terms than a 16-bit total can take in and still be within a sixteenth."""
    count = math.prod(x.shape[axis] for axis in (op.axes if hasattr(op, "axes") else [op.axis]))
    return count > {"bfloat16": 32, "float16": 256}.get(op.x.dtype, np.inf)
