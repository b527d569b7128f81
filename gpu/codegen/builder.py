"""Describes a Program within a device's limits: what a kernel module works with."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from opverify.errors import Unsupported
from opverify.gpu.codegen.shader import View, render, whole_bytes
from opverify.oracle.core.operator import Operator
from opverify.types.device import Device
from opverify.types.dtypes import Array
from opverify.types.packing import BYTE_BITS, as_bytes, bit_width, packed_size
from opverify.types.program import Binding, Buffer, Pass, Program, Role

_DEFAULT_WORKGROUP_SIZE = 128
_MOST_SPARED_BYTES = 512 << 20
VECTOR_BYTES = 16
Scalar = int | float | np.int32
"""A uniform: u32, f32 or i32."""


@dataclass(frozen=True)
class Storage:
    """A tensor on the device, in as many pages as the binding size makes necessary."""

    dtype: str
    size: int
    pages: tuple[str, ...]

    @property
    def itemsize(self) -> int:
        """For a kernel that addresses elements by bytes. One that takes narrower elements goes by `width`."""
        return whole_bytes(self.dtype)

    @property
    def width(self) -> int:
        """The bits of one element."""
        return bit_width(self.dtype)

    def viewed_as(self, dtype: str) -> "Storage":
        content_bits = packed_size(self.dtype, self.size) * BYTE_BITS
        return Storage(dtype, content_bits // bit_width(dtype), self.pages)

    def read(self, lanes: int = 1) -> "Use":
        """For loads of one element, or of `lanes` neighbours that fill 4, 8 or 16 bytes."""
        return Use(self, "read", lanes)

    def write(self, lanes: int = 1) -> "Use":
        """Likewise for stores of whole bytes. Those smaller than a word go through atomics."""
        return Use(self, "write" if whole_bytes(self.dtype, lanes) >= 4 else "atomic", lanes)

    def atomic(self) -> "Use":
        """For stores of single elements of any width, among other things."""
        return Use(self, "atomic", 1)


@dataclass(frozen=True)
class Use:
    storage: Storage
    mode: Literal["read", "write", "atomic", "halves"]
    """`halves` reads float16 as f16, which needs the shader-f16 feature and has `load` as its only accessor."""
    lanes: int


class Builder:
    def __init__(self, operator: Operator, device: Device) -> None:
        self.device = device
        self._operator = operator
        limits = device.limits
        largest = min(limits["max-storage-buffer-binding-size"], limits["max-buffer-size"], 1 << 31)
        self._page_bytes = 1 << (largest.bit_length() - 1)
        widest = min(limits["max-compute-invocations-per-workgroup"], limits["max-compute-workgroup-size-x"])
        self.workgroup_size = operator.node.case.workgroup_size or min(_DEFAULT_WORKGROUP_SIZE, widest)
        if self.workgroup_size > widest:
            raise Unsupported(f"workgroup_size {self.workgroup_size} is above this device's {widest}")
        self._buffers: list[Buffer] = []
        self._passes: list[Pass] = []
        self._tensors: dict[tuple[Role, int], Storage] = {}

    def input(self, name: str | int = 0) -> Storage:
        """By its position, or by its name in the schema."""
        node = self._operator.node
        tensor, position = node.input(name), node.position(name)
        assert position is not None
        return self._tensor("input", position, tensor.dtype, tensor.size)

    def output(self, position: int = 0) -> Storage:
        tensor = self._operator.largest_outputs[position]
        return self._tensor("output", position, tensor.dtype, tensor.size)

    def shape(self, position: int = 0) -> Storage:
        """For the kernel to write an output's shape in, where that depends on the data."""
        return self._tensor("shape", position, "uint32", len(self._operator.largest_outputs[position].shape))

    def scratch(self, dtype: str, size: int) -> Storage:
        """Starts out poisoned."""
        return self._allocate(f"scratch{len(self._buffers)}", "scratch", dtype, size)

    def can_spare(self, size: int) -> bool:
        """Whether to give so many bytes of scratch to a kernel that only gains speed by them."""
        return size <= min(self._page_bytes, _MOST_SPARED_BYTES)

    def table(self, array: Array, role: Role = "constant") -> Storage:
        """Data worked out on the host from shapes and attributes. As "scratch" it is writable."""
        return self._allocate(f"table{len(self._buffers)}", role, array.dtype.name, array.size, data=array)

    def dispatch(
        self,
        template: str,
        threads: int,
        uses: Mapping[str, Use],
        uniforms: Mapping[str, Scalar | Sequence[Scalar]] | None = None,
        workgroup_size: int | None = None,
        **constants: object,
    ) -> None:
        """Adds a pass of `template` with at least `threads` invocations.

        Uniforms appear as `p.name` (a list as `p.name0`, `p.name1`, ...) and cost no compile when they
        change. Constants are template variables, and each combination is a pipeline of its own.
        """
        if threads == 0:
            return
        if threads >= 1 << 31:
            raise Unsupported(f"{threads:,} invocations do not fit 32-bit indices")
        size = workgroup_size or self.workgroup_size
        groups = math.ceil(threads / size)
        rows = math.ceil(groups / self.device.limits["max-compute-workgroups-per-dimension"])
        columns = math.ceil(groups / rows)
        fields: dict[str, Scalar] = {"threads": threads, "groups_per_row": columns}
        for name, value in (uniforms or {}).items():
            fields |= (
                {f"{name}{n}": item for n, item in enumerate(value)} if isinstance(value, Sequence) else {name: value}
            )
        kinds = {
            name: "f" if isinstance(v, float) else "i" if isinstance(v, np.int32) else "I" for name, v in fields.items()
        }
        data = struct.pack("<" + "".join(kinds.values()), *fields.values())
        uniform = f"uniforms{len(self._passes)}"
        self._buffers.append(Buffer(name=uniform, role="uniform", size=_padded(len(data)), data=data))

        bindings = [
            Binding(buffer=page, access="read_write" if use.mode in ("write", "atomic") else "read")
            for use in uses.values()
            for page in use.storage.pages
        ]
        if len(bindings) > (most := self.device.limits["max-storage-buffers-per-shader-stage"]):
            raise Unsupported(
                f"one pass needs {len(bindings)} storage buffers of up to {self._page_bytes:,} bytes, "
                f"and this device binds {most}"
            )
        views = tuple(
            View(
                name,
                use.storage.dtype,
                use.mode,
                use.lanes,
                len(use.storage.pages),
                self._page_bytes,
            )
            for name, use in uses.items()
        )
        wgsl = render(template, size, views, tuple(kinds.items()), tuple(constants.items()))
        bindings.insert(0, Binding(buffer=uniform, access="uniform"))
        self._passes.append(Pass(label=template, wgsl=wgsl, bindings=bindings, workgroups=(columns, rows, 1)))

    def program(self) -> Program:
        return Program(buffers=self._buffers, passes=self._passes)

    def _tensor(self, role: Role, position: int, dtype: str, size: int) -> Storage:
        if (role, position) not in self._tensors:
            self._tensors[role, position] = self._allocate(f"{role}{position}", role, dtype, size, position)
        return self._tensors[role, position]

    def _allocate(
        self,
        name: str,
        role: Role,
        dtype: str,
        size: int,
        tensor: int | None = None,
        data: Array | None = None,
    ) -> Storage:
        if size >= 1 << 31:
            raise Unsupported(f"{size:,} elements do not fit 32-bit indices")
        # Never empty, which aborts wgpu, and whole vectors, so that a kernel needs no tail.
        total = _padded(max(packed_size(dtype, size), 1))
        pages = []
        for page, start in enumerate(range(0, total, self._page_bytes)):
            stop = min(start + self._page_bytes, total)
            pages.append(name if total <= self._page_bytes else f"{name}.{page}")
            self._buffers.append(
                Buffer(
                    name=pages[-1],
                    role=role,
                    size=stop - start,
                    tensor=tensor,
                    offset=0 if tensor is None else start,
                    data=None if data is None else bytes(as_bytes(data)[start:stop]),
                )
            )
        return Storage(dtype, size, tuple(pages))


def _padded(size: int) -> int:
    return -(-size // VECTOR_BYTES) * VECTOR_BYTES
