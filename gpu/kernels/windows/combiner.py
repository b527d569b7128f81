"""What a sliding window makes of its elements. combine.wgsl holds the arithmetic."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from opverify.gpu.codegen.builder import Scalar, Storage, Use
from opverify.gpu.kernels.reductions.fold import Fold

Uniforms = Mapping[str, Scalar | Sequence[Scalar]]


@dataclass(frozen=True)
class Combiner:
    kind: Literal["max", "average", "norm", "weighted", "columns"]
    """`weighted` is a depthwise convolution. `columns` is a plain sum, for which x holds a plane for each tap."""
    inputs: Mapping[str, Storage]
    uniforms: Uniforms = field(default_factory=dict)
    indices: Storage | None = None
    """For `max`, the output that says where each maximum lies."""
    power: int = 1
    """For `norm`."""
    fold: Fold | None = None
    """For `max`, how elements are ordered."""
    target: Storage | None = None
    """Where the results go, if not to the node's first output."""

    @property
    def uses(self) -> dict[str, Use]:
        return {name: storage.read() for name, storage in self.inputs.items()}

    @property
    def constants(self) -> dict[str, Any]:
        return {"kind": self.kind, "power": self.power, "fold": self.fold}
