"""Faults that any operator can have: an attribute taken for another value, or an input ignored."""

from collections.abc import Iterator

from onnx.defs import OpSchema

from opverify.oracle.judging.diagnosis.trial import Suspect, Trial
from opverify.spec.attributes import default_attributes


def option_suspects(trial: Trial) -> Iterator[Suspect]:
    yield from _wrong_attributes(trial)
    yield from _ignored_inputs(trial)


def _wrong_attributes(trial: Trial) -> Iterator[Suspect]:
    node = trial.node
    defaults = default_attributes(node.schema)
    for name, value in node.attributes.items():
        if name in node.choices:
            # A flag that is not set counts as 0.
            for other in node.choices[name]:
                if other != (value or 0):
                    is_default_of_flag = other == 0 and not defaults[name]
                    cause = f"{name}_ignored" if is_default_of_flag else f"wrong_{name}"
                    yield trial.suspect(cause, f"computed with {name} = {other!r}, not {value!r}", **{name: other})
        elif node.case.attributes.get(name) is not None and value != defaults[name]:
            yield trial.suspect(f"{name}_ignored", f"computed as if {name} were not set", **{name: None})


def _ignored_inputs(trial: Trial) -> Iterator[Suspect]:
    node = trial.node
    for position, formal in enumerate(node.schema.inputs):
        if formal.option == OpSchema.FormalParameterOption.Optional and node.optional(position) is not None:
            detail = f"computed as if the input {formal.name} were left out"
            yield trial.suspect(f"{formal.name}_ignored", detail, {position: None})
