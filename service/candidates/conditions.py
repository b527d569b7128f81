"""A kernel folder's `requires`, taken apart so that a hunt can meet it one condition at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, TemplateError, nodes
from jinja2.environment import TemplateExpression

from opverify.errors import CandidateError
from opverify.types.case import Case

_LENGTH_ATTRIBUTES = {"shape", "size", "bytes", "strides"}


@dataclass(frozen=True)
class Condition:
    evaluate: Callable[[Mapping[str, Any]], Any]
    is_about_lengths: bool
    numbers: tuple[int, ...]
    """The positive integers in it: the likely multiples and limits."""


@dataclass(frozen=True)
class Requirements:
    conditions: Sequence[Condition]
    scope_of: Callable[[Case], Mapping[str, Any]]

    def first_unmet(self, case: Case) -> int | None:
        """The position of the first that `case` fails. Raises CandidateError if one cannot be evaluated."""
        scope = self.scope_of(case)
        for position, condition in enumerate(self.conditions):
            try:
                if not condition.evaluate(scope):
                    return position
            except Exception as problem:
                raise CandidateError(str(problem)) from None
        return None


def parse_conditions(jinja: Environment, expressions: Sequence[str]) -> list[Condition]:
    """`a and b` counts as two. If one does not compile the list is empty, and rendering a case reports the error."""
    try:
        trees = [jinja.parse("{{ " + text + " }}").find(nodes.Expr) for text in expressions]
        return [_condition(jinja, part) for tree in trees if tree for part in _conjuncts(tree)]
    except TemplateError:
        return []


def _conjuncts(expression: nodes.Expr) -> Iterator[nodes.Expr]:
    if isinstance(expression, nodes.And):
        yield from _conjuncts(expression.left)
        yield from _conjuncts(expression.right)
    else:
        yield expression


def _condition(jinja: Environment, expression: nodes.Expr) -> Condition:
    numbers = set()
    for part in expression.find_all((nodes.Const, nodes.Pow, nodes.Mul)):
        with suppress(nodes.Impossible):
            value = part.as_const()
            if type(value) is int and value > 0:
                numbers.add(value)
    attributes = {each.attr for each in expression.find_all(nodes.Getattr)}
    # Jinja's `compile_expression` takes only text. These two lines do the same for a parsed expression.
    template = nodes.Template([nodes.Assign(nodes.Name("result", "store"), expression, lineno=1)], lineno=1)
    compiled = TemplateExpression(jinja.from_string(template), undefined_to_none=False)
    return Condition(compiled, not attributes.isdisjoint(_LENGTH_ATTRIBUTES), tuple(sorted(numbers)))
