"""A numpy kernel whose steps can be replaced, and a fault as such a replacement."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opverify.client.callables import Function
from opverify.types.dtypes import Array

F32, F16 = "float32", "float16"
Step = Callable[[Array], Array]


def unchanged(x: Array) -> Array:
    return x


def once_each(length: int) -> Array:
    return np.ones(length, np.float32)


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """Computes in float32. A subclass has a method for each of its operators, which gives one output or all by name."""

    load: Step = unchanged
    """Applied to the first input."""
    counts: Callable[[int], Array] = once_each
    """How often the loop over a sum of this length visits each term."""
    partials: Step = unchanged
    """Applied to terms or to partial sums before they are added up."""
    store: Step = unchanged

    def float_dtype(self, op: str, inputs: list[Any]) -> str:
        """The dtype that the kernel must have been compiled for."""
        return str(inputs[0].dtype.name)


@dataclass(frozen=True, eq=False)
class ChangedKernel:
    op: str
    dtype: str
    name: str
    cause: str | None
    """What a right diagnosis says; None where opverify has no name for it."""
    honest: Kernel
    changes: Mapping[str, Any]

    def function(self, is_faulty: bool) -> Function:
        kernel = replace(self.honest, **self.changes) if is_faulty else self.honest

        def stored(result: Array) -> Array:
            y = kernel.store(np.array(result, order="C"))
            return y.astype(self.dtype) if y.dtype.kind == "f" else y

        def compute(*given: Array | None, opset: int, output_names: list[str], **attributes: Any) -> list[Array]:
            inputs: list[Any] = list(given)
            require(kernel.float_dtype(self.op, inputs) == self.dtype, self.dtype)
            require(all(x.size for x in given if x is not None and x.dtype != np.int64), "tensors that are not empty")
            with np.errstate(all="ignore"):
                inputs = [x.astype(np.float32) if x is not None and x.dtype == np.float16 else x for x in inputs]
                method = getattr(kernel, self.op.rpartition(".")[2])
                y = method(kernel.load(inputs[0]), *inputs[1:], opset=opset, **attributes)
                if not isinstance(y, dict):
                    return [stored(y)]
                require(y.keys() >= set(output_names), f"the outputs {', '.join(y)}")
                return [stored(y[name]) for name in output_names]

        return compute


@dataclass(frozen=True)
class Mistake:
    name: str
    cause: str | None
    changes: Mapping[str, Any]


def mistake(name: str, cause: str | None, **changes: Any) -> Mistake:
    return Mistake(name, cause, changes)


def plant(op: str, dtype: str, kernel: Kernel, *mistakes: Mistake) -> list[ChangedKernel]:
    beside = "" if kernel.partials is unchanged else ", beside float16 partial sums"
    return [ChangedKernel(op, dtype, each.name + beside, each.cause, kernel, each.changes) for each in mistakes]


def require(condition: object, what: str) -> None:
    if not condition:
        raise NotImplementedError(f"only {what}")
