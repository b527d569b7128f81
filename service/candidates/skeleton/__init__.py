"""A kernel folder for any operator, made from its schema: the bindings and the parameters, and nothing computed."""

import re
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from opverify.oracle.core.operator import DataShapedOperator, operators
from opverify.service.candidates.folder_scope import MANIFEST
from opverify.spec.attributes import specified_attributes
from opverify.spec.schemas import Schema, find_schema, versions

# What these templates write is itself a template, so they have other delimiters.
_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    undefined=StrictUndefined,
    variable_start_string="«",
    variable_end_string="»",
    block_start_string="«%",
    block_end_string="%»",
    trim_blocks=True,
    keep_trailing_newline=True,
)
_WGSL_NUMBERS = {"INT": "i32", "FLOAT": "f32"}
_START_OF_WORD = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


@dataclass(frozen=True)
class _Tensor:
    name: str
    role: str
    is_optional: bool
    is_variadic: bool

    @property
    def in_wgsl(self) -> str:
        """With a prefix, since WGSL reserves many plain words."""
        return f"{self.role.removesuffix('put')}_{self.name}"

    @property
    def in_manifest(self) -> str:
        return f"{self.role}s*" if self.is_variadic else self.name + ("?" if self.is_optional else "")


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: str
    is_required: bool
    default: object
    expression: str
    """How a kernel folder gets its value."""

    @property
    def number_type(self) -> str | None:
        return _WGSL_NUMBERS.get(self.kind)


def skeleton_files(op: str) -> dict[str, str]:
    """By file name."""
    schema = find_schema(op, None)
    tensors = _tensors(schema)
    names = {each.name for each in tensors}
    attributes = [
        _Attribute(name, *specified, expression=f"attributes.{name}" if name in names else name)
        for name, specified in sorted(specified_attributes(schema).items())
    ]
    shader = _START_OF_WORD.sub("_", schema.name).lower() + ".wgsl"
    fields = {
        "op": op,
        "shader": shader,
        "oldest_opset": _oldest_opset_alike(op),
        # The tensors that every case has come first, so that their bindings have fixed numbers.
        "tensors": sorted(tensors, key=lambda each: each.is_optional or each.is_variadic),
        "attributes": attributes,
        "finds_shapes": issubclass(operators()[op], DataShapedOperator),
        "has_tensor_named_grid": "grid" in names,
        "output_count": len(schema.outputs),
    }
    return {
        MANIFEST: _TEMPLATES.get_template("kernel.toml.jinja").render(fields),
        shader: _TEMPLATES.get_template("shader.wgsl.jinja").render(fields),
    }


def _tensors(schema: Schema) -> list[_Tensor]:
    options = Schema.FormalParameterOption
    return [
        _Tensor(
            # Some schemas count from `output1`, which in a kernel folder is the second output.
            f"{role}{position}" if re.fullmatch(rf"{role}\d+", formal.name) else formal.name,
            role,
            formal.option == options.Optional,
            formal.option == options.Variadic,
        )
        for role, formals in (("input", schema.inputs), ("output", schema.outputs))
        for position, formal in enumerate(formals)
    ]


def _oldest_opset_alike(op: str) -> int | None:
    """From which on the tensors are those of the newest definition. None if they always were."""
    newest, oldest = _tensors(find_schema(op, None)), None
    for version in reversed(versions()[op]):
        if _tensors(find_schema(op, version)) != newest:
            return oldest
        oldest = version
    return None
