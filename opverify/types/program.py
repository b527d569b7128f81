"""A kernel as data: buffers, and the compute passes that run over them."""

from base64 import b64decode, b64encode
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from opverify.errors import quote, unknown
from opverify.types.base import Strict

Role = Literal["input", "output", "shape", "scratch", "constant", "uniform"]
Access = Literal["read", "read_write", "uniform"]
LENGTH_BYTES = 4
"""Of one axis in a `shape` buffer."""
SubgroupSize = Literal[4, 8, 16, 32, 64, 128]
SUBGROUP_SIZES: tuple[int, ...] = get_args(SubgroupSize)
"""Those that WebGPU allows."""
Count = Annotated[int, Field(ge=0, lt=2**32)]

_USUAL_ACCESS: dict[Role, Access] = {
    "input": "read",
    "constant": "read",
    "output": "read_write",
    "shape": "read_write",
    "scratch": "read_write",
    "uniform": "uniform",
}

# Bytes in Python and base64 in JSON. pydantic's Base64Bytes skips invalid characters silently.
Base64 = Annotated[
    bytes,
    BeforeValidator(lambda data: b64decode(data, validate=True) if isinstance(data, str) else data),
    PlainSerializer(lambda data: b64encode(data).decode(), return_type=str, when_used="json"),
]


class Buffer(Strict):
    """Device memory. A tensor too large for one binding is spread over several buffers by `offset`.

    Where an output's shape depends on the data, the passes write it to a `shape` buffer, one u32 for each axis.
    """

    name: str = Field(max_length=200)
    role: Role
    size: int = Field(gt=0, multiple_of=4, description="Bytes. May run past the end of the tensor.")
    tensor: int | None = Field(default=None, ge=0, description="Which input or output of the case.")
    offset: int = Field(default=0, ge=0, description="The first byte of the tensor that this buffer holds.")
    data: Base64 | None = Field(default=None, description="The initial bytes, in base64.", repr=False)

    @model_validator(mode="after")
    def _check_role(self) -> Self:
        holds_tensor = self.role in ("input", "output", "shape")
        if holds_tensor != (self.tensor is not None):
            raise ValueError("input, output and shape buffers, and no others, need 'tensor'")
        if self.role != "scratch" and holds_tensor == (self.data is not None):
            raise ValueError("constant and uniform buffers need 'data'; inputs and outputs take none")
        if self.data is not None and len(self.data) > self.size:
            raise ValueError(f"data holds {len(self.data)} bytes, more than the size of {self.size}")
        return self


class Binding(Strict):
    """A buffer as one pass sees it. A bare name stands for the usual access of the buffer's role."""

    buffer: str
    access: Access | None = None


def _binding_from_name(data: Any) -> Any:
    return {"buffer": data} if isinstance(data, str) else data


class Pass(Strict):
    """One dispatch."""

    label: str = ""
    wgsl: str
    entry_point: str = "main"
    bindings: list[Annotated[Binding, BeforeValidator(_binding_from_name, json_schema_input_type=str | Binding)]] = (
        Field(description="Item n is @group(0) @binding(n).")
    )
    workgroups: tuple[Count, Count, Count]


class Program(Strict):
    """Buffers and passes. Built-in kernels, users' kernels and browsers all run this."""

    buffers: list[Buffer]
    passes: list[Pass]
    subgroup_sizes: list[SubgroupSize] | None = Field(
        default=None, min_length=1, description="Those that the passes are meant for; by default, any."
    )

    @model_validator(mode="after")
    def _link_bindings(self) -> Self:
        roles: dict[str, Role] = {}
        for buffer in self.buffers:
            if buffer.name in roles:
                raise ValueError(f"two buffers are named {quote(buffer.name)}")
            roles[buffer.name] = buffer.role
        for step in self.passes:
            for binding in step.bindings:
                if binding.buffer not in roles:
                    raise ValueError(unknown("buffer", binding.buffer, roles))
                binding.access = binding.access or _USUAL_ACCESS[roles[binding.buffer]]
        return self
