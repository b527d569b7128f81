"""Finds the ONNX input or output that each key of a case stands for."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence

from opverify.errors import InvalidCase, quote, unknown
from opverify.formats.hugging_face.documents import Binding
from opverify.spec.schemas import Schema

_Formals = Sequence[Schema.FormalParameter]
_Option = Schema.FormalParameterOption
_WORD = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]")
_LETTER_OR_NUMBERED = re.compile(r"([a-zA-Z])|([a-zA-Z_]+)([0-9]{1,4})")
_OFTEN_LEFT_OUT = {"cache", "experts", "out", "probs", "type", "var", "weights"}
"""Words of ONNX's names that keys do without: `cos` is cos_cache, and `fc1Bias` is fc1_experts_bias."""
_SYNONYMS = {
    "bias": ("C", "B"),
    "indices": ("I",),
    "residual": ("input_skip_bias_sum",),
    "zresidual": ("Z",),
    # A cache that is updated in place keeps the key that it has as an input.
    "pastkey": ("present_key",),
    "pastvalue": ("present_value",),
}
"""For a key without case and underscores, the ONNX names that it may stand for. The first that exists counts."""
_KEYS_OF_THE_FIRST = {"input": ("x", "input", "data"), "output": ("y", "output")}


def words(name: str) -> list[str]:
    """Of camelCase or snake_case, without the T that marks a tensor: `zeroPointsT` and `zero_points` have the same."""
    found = [word.lower() for word in _WORD.findall(name)]
    return found[:-1] if len(found) > 1 and name.endswith("T") else found


def spelling(name: str) -> str:
    return "".join(words(name))


def positions(
    schema: Schema, side: str, keys: Collection[str], bindings: Mapping[str, Binding], taken: Collection[int] = ()
) -> dict[str, int]:
    """Where each key stands among the inputs or the outputs, as `side` says. `taken` are given in another way.

    `bindings` are the manifest's, if there is one.
    """
    formals = schema.inputs if side == "input" else schema.outputs
    if len(formals) == 1 and formals[0].option == _Option.Variadic:
        return {key: position for position, key in enumerate(_in_order(schema, side, keys, bindings))}
    names = {key: (bindings[key].onnx if key in bindings else None) or key for key in keys}
    found: dict[str, int] = {}
    for rule in _RULES:
        for key in [key for key in keys if key not in found]:
            if (position := _only_match(schema, side, key, rule(names[key], formals, side))) is None:
                continue
            if position in found.values():
                raise InvalidCase(f"{side}s", f"{quote(key)} gives the {side} {formals[position].name!r} a second time")
            found[key] = position

    unplaced = [key for key in keys if key not in found]
    given = {*found.values(), *taken}
    lacking = [n for n, formal in enumerate(formals) if formal.option == _Option.Single and n not in given]
    if len(unplaced) == len(lacking) == 1:
        # The case can be valid in no other way.
        found[unplaced[0]] = lacking[0]
    elif unplaced:
        problem = unknown(f"{side} of {schema.name}", unplaced[0], [formal.name for formal in formals])
        raise InvalidCase(f"{side}s", f"{problem} (a manifest.json beside the file can give its `onnx` name)")
    return found


def _only_match(schema: Schema, side: str, key: str, matches: list[int]) -> int | None:
    if len(matches) > 1:
        formals = schema.inputs if side == "input" else schema.outputs
        choices = " or ".join(formals[position].name for position in matches)
        raise InvalidCase(f"{side}s", f"{quote(key)} could be {choices}; use the ONNX name")
    return matches[0] if matches else None


def _spelt_alike(name: str, formals: _Formals, side: str) -> list[int]:
    return [position for position, formal in enumerate(formals) if spelling(formal.name) == spelling(name)]


def _shortened(name: str, formals: _Formals, side: str) -> list[int]:
    def is_short_for(formal: str) -> bool:
        return words(name) == [word for word in words(formal) if word in words(name) or word not in _OFTEN_LEFT_OUT]

    return [position for position, formal in enumerate(formals) if is_short_for(formal.name)]


def _synonymous(name: str, formals: _Formals, side: str) -> list[int]:
    if formals and spelling(name) in _KEYS_OF_THE_FIRST[side]:
        return [0]
    known = [formal.name for formal in formals]
    return [known.index(synonym) for synonym in _SYNONYMS.get(spelling(name), ()) if synonym in known][:1]


_RULES: tuple[Callable[[str, _Formals, str], list[int]], ...] = (_spelt_alike, _shortened, _synonymous)
"""The surest comes first."""


def _in_order(schema: Schema, side: str, keys: Collection[str], bindings: Mapping[str, Binding]) -> list[str]:
    """The keys of a variadic input or output. The order in which a JSON object lists them means nothing."""
    if len(keys) <= 1:
        return list(keys)
    if all(key in bindings for key in keys):
        return [key for key in bindings if key in keys]
    parts = [match for key in keys if (match := _LETTER_OR_NUMBERED.fullmatch(key))]
    places = {match[0]: ord(match[1].lower()) if match[1] else int(match[3]) for match in parts}
    has_one_stem = len({match[2] for match in parts}) == 1
    if not has_one_stem or len(set(places.values())) < len(keys):
        raise InvalidCase(
            f"{side}s", f"the order of {quote(list(keys))} is unknown; call {schema.name}'s {side}s a, b or y0, y1"
        )
    return sorted(keys, key=places.__getitem__)
