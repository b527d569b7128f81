"""What each operator supports, from its schema and its classes."""

from functools import cache

from pydantic import BaseModel, Field

from opverify.gpu.codegen.registry import find_kernel
from opverify.oracle import ops
from opverify.oracle.core.operator import Operator, operators, peers_of
from opverify.service.reports.templating import TEMPLATES
from opverify.spec.schemas import OperatorId, allowed_dtypes, find_schema, versions
from opverify.types.dtypes import NUMPY_DTYPES


class OperatorInfo(BaseModel):
    name: str = Field(description="Outside ONNX's default domain, it begins with the domain.")
    domain: str
    family: str = Field(description="The name under which its code, fixtures, tests and docs are found.")
    opsets: list[int] = Field(description="Where the definition changed. Every opset from the first on is covered.")
    inputs: list[str]
    outputs: list[str]
    attributes: list[str]
    dtypes: list[str] = Field(description="Of the first input, at the newest opset.")
    kernel_dtypes: list[str] = Field(description="Those that the built-in kernels take.")
    kernel_note: str = ""
    peers: list[str] = Field(description="What the tests hold the oracle to. With none, a second, plain definition.")


def family_of(kind: type[Operator]) -> str:
    """The folder of oracle/ops/ that holds the operator's class."""
    return kind.__module__.removeprefix(f"{ops.__name__}.").partition(".")[0]


@cache
def catalog() -> list[OperatorInfo]:
    described = []
    for name, kind in operators().items():
        schema, kernel = find_schema(name, None), find_kernel(kind)
        first = (schema.inputs or schema.outputs)[0]
        dtypes = [each for each in NUMPY_DTYPES if each in allowed_dtypes(schema, first.type_str)]
        described.append(
            OperatorInfo(
                name=name,
                domain=OperatorId.of(schema).domain,
                family=family_of(kind),
                opsets=sorted({max(version, kind.since) for version in versions()[name]}),
                inputs=[formal.name for formal in schema.inputs],
                outputs=[formal.name for formal in schema.outputs],
                attributes=sorted(schema.attributes),
                dtypes=dtypes,
                kernel_dtypes=[each for each in dtypes if kernel and each not in kernel.without],
                kernel_note=kernel.note if kernel else "",
                peers=peers_of(name),
            )
        )
    return described


if __name__ == "__main__":
    print(TEMPLATES.get_template("operators.md").render(ops=catalog()), end="")
