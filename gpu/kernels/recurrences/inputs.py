"""Binds optional inputs."""

from opverify.gpu.codegen.builder import Builder, Use
from opverify.oracle.core.operator import Operator


def given(op: Operator, build: Builder, **names: str) -> dict[str, Use]:
    """Those of the inputs that the node has. The keys are their names in the shader."""
    return {view: build.input(name).read() for view, name in names.items() if op.node.optional(name) is not None}
