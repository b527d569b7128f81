"""Renders the WGSL templates of the built-in kernels."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from opverify.types.dtypes import is_float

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


@dataclass(frozen=True)
class View:
    """A tensor as one shader sees it. prelude.wgsl writes its bindings and accessors."""

    name: str
    dtype: str
    itemsize: int
    mode: str
    lanes: int
    pages: int
    page_bytes: int

    @property
    def words(self) -> int:
        """In the unit that is loaded or stored."""
        return 1 if self.mode == "atomic" else max(self.lanes * self.itemsize // 4, 1)

    @property
    def unit(self) -> str:
        return "f16" if self.mode == "halves" else "u32" if self.words == 1 else f"vec{self.words}<u32>"

    @property
    def per_unit(self) -> int:
        """Elements."""
        return 1 if self.mode == "halves" else 4 * self.words // self.itemsize

    @property
    def writes(self) -> bool:
        return self.mode in ("write", "atomic")

    @property
    def per_word(self) -> int:
        return max(4 // self.itemsize, 1)

    @property
    def bits(self) -> str:
        """The type that holds one element's bits."""
        return "vec2<u32>" if self.itemsize == 8 else "u32"

    @property
    def number(self) -> str:
        """The type that arithmetic on an element uses. 64-bit types have none but their bits."""
        if self.itemsize == 8:
            return self.bits
        return "f32" if is_float(self.dtype) else "i32" if self.dtype.startswith("int") else "u32"


@lru_cache(maxsize=1024)
def render(
    template: str,
    workgroup_size: int,
    views: tuple[View, ...],
    uniforms: tuple[tuple[str, str], ...],
    constants: tuple[tuple[str, object], ...],
) -> str:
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
