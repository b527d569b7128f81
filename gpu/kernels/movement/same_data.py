"""The operators that leave the elements as they are, and at most change the shape."""

import numpy as np

from opverify.gpu.codegen.builder import Builder
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.movement.copy import copy
from opverify.gpu.kernels.movement.strided_copy import fill
from opverify.oracle.ops.movement.same_data import SameData
from opverify.types.dtypes import NUMPY_DTYPES


@kernel(SameData)
def same_data(op: SameData, build: Builder) -> None:
    copy(build, build.input(), build.output())
    if len(op.outputs) > 1:
        # Dropout's mask, which keeps every element.
        fill(build, np.ones(1, NUMPY_DTYPES[op.outputs[1].dtype]), build.output(1))
