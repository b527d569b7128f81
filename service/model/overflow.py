"""Notices where a model's values outgrow float16."""

from collections.abc import Sequence

import numpy as np

from opverify.oracle.core.operator import Operator
from opverify.types.dtypes import Array, is_float
from opverify.types.verdict import Finding

FLOAT16_OVERFLOW = "float16_overflow"


def overflow_findings(operator: Operator, outputs: Sequence[Array]) -> list[Finding]:
    """A warning for a node that turns finite inputs into infinities. The node may be right, but the model is not."""
    given = [tensor.numpy() for tensor in operator.node.inputs if tensor is not None and is_float(tensor.dtype)]
    for position, output in enumerate(outputs):
        count = np.count_nonzero(np.isinf(output)) if output.dtype == np.float16 else 0
        # A constant, such as a mask of minus infinity, is meant to be infinite.
        if count and given and all(np.isfinite(array).all() for array in given):
            detail = f"{count:,} elements of output {position} are infinite though the inputs are finite"
            return [Finding(cause=FLOAT16_OVERFLOW, detail=f"{detail}; float16 ends at 65,504")]
    return []
