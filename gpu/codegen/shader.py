"""Renders the WGSL templates of the built-in kernels."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from opverify.errors import Unsupported
from opverify.gpu.codegen.small_floats import SmallFloat, small_float
from opverify.types.dtypes import SMALL_FLOATS, is_float
from opverify.types.packing import BYTE_BITS, bit_width

# A template is known by its bare name, which no other in any folder may have.
_FOLDERS = sorted({file.parent for file in Path(__file__).parents[1].rglob("*.wgsl")})
_TEMPLATES = Environment(
    loader=FileSystemLoader(_FOLDERS),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_UNIFORM_TYPES = {"I": "u32", "i": "i32", "f": "f32"}
"""By the format character that `struct` packs them with."""


def whole_bytes(dtype: str, count: int = 1) -> int:
    """The bytes that `count` elements fill. Raises Unsupported if they leave a part of one."""
    size, odd_bits = divmod(count * bit_width(dtype), BYTE_BITS)
    if odd_bits:
        raise Unsupported(f"this kernel addresses whole bytes, so it does not take {dtype}")
    return size


@dataclass(frozen=True)
class View:
    """A tensor as one shader sees it. prelude.wgsl writes its bindings and accessors."""

    name: str
    dtype: str
    mode: str
    """One of "read", "write", "atomic", and "halves", which reads float16 as f16."""
    lanes: int
    """The elements that one access handles."""
    pages: int
    """The bindings that the tensor is spread over."""
    page_bytes: int

    @property
    def width(self) -> int:
        """The bits of one element."""
        return bit_width(self.dtype)

    @property
    def itemsize(self) -> int:
        """For a template that addresses elements by bytes. One that takes narrower elements goes by `width`."""
        return whole_bytes(self.dtype)

    @property
    def small_float(self) -> SmallFloat | None:
        return small_float(self.dtype) if self.dtype in SMALL_FLOATS else None

    @property
    def words(self) -> int:
        """The 32-bit words in one `unit`."""
        if self.mode == "atomic":
            return 1
        return max(self.lanes * self.width // 32, 1)

    @property
    def unit(self) -> str:
        """The WGSL type that is loaded or stored in one access."""
        if self.mode == "halves":
            return "f16"
        return "u32" if self.words == 1 else f"vec{self.words}<u32>"

    @property
    def per_unit(self) -> int:
        """The elements in one `unit`."""
        return 1 if self.mode == "halves" else 32 * self.words // self.width

    @property
    def writes(self) -> bool:
        return self.mode in ("write", "atomic")

    @property
    def per_word(self) -> int:
        """The elements in one word, and 1 for those that take two."""
        return max(32 // self.width, 1)

    @property
    def bits(self) -> str:
        """The WGSL type that holds one element's bits."""
        return "vec2<u32>" if self.width == 64 else "u32"

    @property
    def number(self) -> str:
        """The WGSL type for arithmetic on an element. WGSL has none of 64 bits, so those elements stay bits."""
        if self.width == 64:
            return self.bits
        if is_float(self.dtype):
            return "f32"
        return "i32" if self.dtype.startswith("int") else "u32"


@lru_cache(maxsize=1024)
def render(
    template: str,
    workgroup_size: int,
    views: tuple[View, ...],
    uniforms: tuple[tuple[str, str], ...],
    constants: tuple[tuple[str, object], ...],
) -> str:
    """The whole shader: `template` and the prelude. The arguments are tuples, so that the result can be cached."""
    variables = {
        "workgroup_size": workgroup_size,
        "views": views,
        "uniforms": [(name, _UNIFORM_TYPES[kind]) for name, kind in uniforms],
        **{view.name: view for view in views},
        **dict(constants),
    }
    # The kernel comes first, for whoever reads the result; WGSL does not mind the order.
    header = "enable f16;\n" if any(view.unit == "f16" for view in views) else ""
    return header + "\n\n".join(
        _TEMPLATES.get_template(f"{name}.wgsl").render(variables) for name in (template, "prelude")
    )
