"""Which of its operator's outputs a node has."""

from collections.abc import Sequence

from opverify.errors import InvalidCase, unknown
from opverify.spec.schemas import Schema

_Option = Schema.FormalParameterOption


def positions_of(schema: Schema, names: Sequence[str]) -> list[int]:
    """Where the named outputs stand among the schema's. Raises InvalidCase unless a node can have just these."""
    known = [formal.name for formal in schema.outputs]
    if any(formal.option == _Option.Variadic for formal in schema.outputs):
        raise InvalidCase("output_names", f"the outputs of {schema.name} have no names of their own; use output_count")
    for name in names:
        if name not in known:
            raise InvalidCase("output_names", unknown(f"output of {schema.name}", name, known))
    positions = [known.index(name) for name in names]
    if positions != sorted(set(positions)):
        raise InvalidCase("output_names", f"give each once, in this order: {', '.join(known)}")
    for formal in schema.outputs:
        if formal.option == _Option.Single and formal.name not in names:
            raise InvalidCase("output_names", f"{schema.name} always has the output {formal.name}")
    return positions


def output_positions(schema: Schema, names: Sequence[str] | None, count: int) -> list[int]:
    """For a case's `output_names`, and the number of outputs that it has."""
    return list(range(count)) if names is None else positions_of(schema, names)


def output_fields(schema: Schema, is_present: Sequence[bool]) -> dict[str, int | list[str] | None]:
    """The fields of a Case whose node has the outputs marked in `is_present`."""
    positions = [position for position, present in enumerate(is_present) if present]
    has_gaps = bool(positions) and positions[-1] >= len(positions)
    if has_gaps and positions[-1] < len(schema.outputs):
        return {"output_names": [schema.outputs[position].name for position in positions]}
    return {"output_count": positions[-1] + 1 if positions else None}
