"""Changes a model until it passes on the same runtime, also on inputs that the search has not seen."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

from opverify.errors import InvalidCase, OpverifyError
from opverify.service.model.check import ModelCheck
from opverify.service.model.exact_run import exact_run
from opverify.service.model.graphs import all_nodes, op_of, replace_nodes
from opverify.service.model.holding import holding
from opverify.service.model.nodes import Checked
from opverify.service.model.pinning import pinned
from opverify.service.model.reference import NodeTypes, Reference, worst
from opverify.service.model.repair.forms import Form, at_full_accuracy, guarded_form, working_form
from opverify.service.model.repair.retyping import TO_FLOAT32, in_float32
from opverify.service.model.repair.search import GOOD_ERROR, ErrorWith, Keys, fewest, stretches
from opverify.service.model.scenario import Scenario
from opverify.service.model.steadied import Steadied
from opverify.service.model.stored import Model
from opverify.service.model.walk import Walk
from opverify.types.model import ModelReport, OutputError, Repair

_MOST_ROUNDS = 3
_OF_THE_WHOLE_GRAPH = ("wrong_fused_kernel", "graph_optimisation", "graph_execution", "graph_unconfirmed")
_NOT_MENDABLE = ("model_nan", "unchecked", *_OF_THE_WHOLE_GRAPH)
CheckAgain = Callable[[Model, Scenario], tuple[ModelCheck, ModelReport]]


class CannotMend(OpverifyError):
    """No change that opverify knows makes the model pass."""


@dataclass
class Mender:
    model: Model
    """As the user wrote it, with its random operators."""
    check: ModelCheck
    check_again: CheckAgain
    _forms: dict[str, Form] = field(default_factory=dict)
    _rejected: set[str] = field(default_factory=set)
    """The descriptions of forms with which the whole graph has failed."""
    _needed: Keys = frozenset()
    """The nodes that fail their own check for want of precision."""
    _references: list[Reference] = field(default_factory=list)
    """Of the original model, on each set of inputs that the search works with."""
    _steadied: list[Steadied] = field(default_factory=list)
    """One for each of those, once the model has proved sensitive."""

    def mend(self, reference: Reference, report: ModelReport) -> tuple[Model, Repair]:
        """Raises CannotMend."""
        if report.cause in _NOT_MENDABLE:
            raise CannotMend("no change to the model's own nodes reaches this cause")
        self._references, latest, outcome = [reference], self.check, report
        for round_number in range(1, _MOST_ROUNDS + 1):
            if outcome.cause in _OF_THE_WHOLE_GRAPH:
                self._replace_forms()
            self._mend_wrong_nodes(latest)
            if outcome.cause == "nan_from_rounding" and outcome.node:
                self._guard(next(each for each in latest.nodes if each.name == outcome.node))
            if outcome.cause == "runtime_precision":
                self._raise_accuracy_levels(latest)
            widened = self._nodes_to_widen()
            mended, fresh = self._changed(widened), self._fresh_reference(round_number)
            self.check.announce("checking the mended model")
            latest, outcome = self.check_again(mended, fresh.scenario)
            after = _worst_of_all(fresh.errors(latest.outputs), fresh)
            # The check holds the mended model to itself, and this holds it to the original. No run of a sensitive
            # model comes close, so there the two exact models have to agree.
            is_sensitive = outcome.cause == "sensitive"
            if outcome.ok and (after <= GOOD_ERROR or (is_sensitive and self._is_same(widened, fresh))):
                # Fresh inputs may never meet the NaN that the first ones did.
                on_first_inputs = self._errors(mended, reference)
                if not all(each.is_finite for each in on_first_inputs):
                    raise CannotMend("the changed model still gives NaN or infinities on the first inputs")
                errors = worst(report.outputs), _worst_of_all(on_first_inputs, reference)
                return mended, self._described(widened, fresh, errors, after, is_sensitive)
            self._references.append(fresh)
        raise CannotMend(f"on fresh inputs the changed model is {after:.1%} off, and {outcome.headline}")

    @property
    def _types(self) -> dict[str, NodeTypes]:
        return {key: types for each in self._references for key, types in each.types.items()}

    def _mend_wrong_nodes(self, check: ModelCheck) -> None:
        own_keys = dict(all_nodes(self.model.proto.graph)).keys() & self._types.keys()
        for node in check.nodes:
            if not node.is_wrong or node.key in self._forms or node.key in self._needed or node.key not in own_keys:
                continue
            self.check.announce(f"looking for another form of {node.name}")
            form = working_form(check.wrong_visits[node.key], self._types[node.key], check.runner, self._rejected)
            if form is None:
                raise CannotMend(f"no other form of {node.name} is known that this runtime gets right")
            if form.description == "in float32":
                self._needed |= {node.key}
            else:
                self._forms[node.key] = form

    def _replace_forms(self) -> None:
        """A form that is right alone may meet another of the runtime's faults among its neighbours."""
        keys = self._forms.keys() & self.check.wrong_visits.keys()
        self._rejected |= {self._forms[key].description for key in keys}
        for key in keys:
            form = working_form(self.check.wrong_visits[key], self._types[key], self.check.runner, self._rejected)
            self._forms[key] = form or self._forms[key]

    def _guard(self, checked: Checked) -> None:
        node = dict(all_nodes(self.model.proto.graph)).get(checked.key)
        if node is None or checked.key in self._forms or not (form := guarded_form(node, self._types[checked.key])):
            raise CannotMend(f"no form of {checked.name} is known that avoids the NaN")
        self._forms[checked.key] = form

    def _raise_accuracy_levels(self, check: ModelCheck) -> None:
        """Nodes that may round their inputs to 8 bits can each be right, and together spoil the outputs."""
        nodes = dict(all_nodes(self.model.proto.graph))
        coarse = (each.key for each in check.nodes if each.key in nodes and each.key not in self._forms)
        forms = {key: form for key in coarse for form in at_full_accuracy(nodes[key])}

        def error_with(keys: Keys) -> float:
            self.check.announce(f"trying {len(keys):,} nodes at full accuracy")
            return self._error_with(self._needed - keys, {key: forms[key] for key in keys})

        # If that alone does not help, the search for nodes in float32 raises their levels too.
        if forms and (keys := fewest(frozenset(), [frozenset({key}) for key in forms], [], cache(error_with))):
            self._forms |= {key: form for key, form in forms.items() if key in keys}
            self._needed -= keys

    def _is_same(self, widened: Keys, reference: Reference) -> bool:
        """Without rounding. Even the oracle's own last digits would be magnified, so the sensitive values are held."""
        steadied = Steadied(reference, self.check.oracle)
        errors = steadied.reference.errors_of(self.check.oracle.exact, Walk(self._held_like(steadied, widened)))
        return _worst_of_all(errors, steadied.reference) <= GOOD_ERROR

    def _nodes_to_widen(self) -> Keys:
        own_keys = dict(all_nodes(self.model.proto.graph)).keys() - self._forms.keys()
        narrow = [key for key, each in self._types.items() if TO_FLOAT32.keys() & {*each.inputs, *each.outputs}]
        changeable = own_keys & set(narrow)
        if not changeable:
            return self._needed
        found = (
            each & changeable for reference in self._references for each in stretches(reference, self.check.oracle)
        )
        likely = list(dict.fromkeys(filter(None, found)))
        others = [frozenset({key}) for key in narrow if key in changeable]

        def search(error_with: ErrorWith) -> Keys | None:
            def announced(keys: Keys) -> float:
                self.check.announce(f"trying {len(keys):,} nodes in float32")
                return error_with(keys)

            return fewest(self._needed, likely, others, cache(announced))

        if not self._steadied and (keys := search(self._error_with)) is not None:
            return keys
        # No run of a sensitive model comes close to the exact one, but every stretch between its sensitive values can.
        self._steadied += [Steadied(each, self.check.oracle) for each in self._references[len(self._steadied) :]]
        if not any(each.cuts for each in self._steadied) or (keys := search(self._steadied_error_with)) is None:
            raise CannotMend("its outputs are far off even with every node in float32")
        return keys

    def _error_with(self, widened: Keys, on_trial: dict[str, Form] | None = None) -> float:
        changed = self._changed(widened, on_trial)
        return max(self._error(changed, each) for each in self._references)

    def _steadied_error_with(self, widened: Keys) -> float:
        return max(self._error(self._held_like(each, widened), each.reference) for each in self._steadied)

    def _held_errors(self, widened: Keys) -> tuple[float, float] | None:
        if not self._steadied:
            return None
        first = self._steadied[0]
        before, after = first.reference.walk.model, self._held_like(first, widened)
        return self._error(before, first.reference), self._error(after, first.reference)

    def _held_like(self, steadied: Steadied, widened: Keys) -> Model:
        """The changed model. It is cut before it is widened, since a value that stays wide gets another name."""
        cut = holding(pinned(self._reformed(), steadied.reference.scenario.seed), steadied.cuts)
        return in_float32(cut, widened, self._types)

    def _changed(self, widened: Keys, on_trial: dict[str, Form] | None = None) -> Model:
        return in_float32(self._reformed(on_trial), widened, self._types)

    def _reformed(self, on_trial: dict[str, Form] | None = None) -> Model:
        changed = self.model.copy()
        replace_nodes(changed.proto.graph, {key: form.nodes for key, form in (self._forms | (on_trial or {})).items()})
        return changed

    def _error(self, model: Model, reference: Reference) -> float:
        return _worst_of_all(self._errors(model, reference), reference)

    def _errors(self, model: Model, reference: Reference) -> list[OutputError]:
        return reference.errors_of(self.check.runner.unjudged, Walk(pinned(model, reference.scenario.seed)))

    def _fresh_reference(self, number: int) -> Reference:
        scenario = self._references[0].scenario
        try:
            fresh = exact_run(self.model, scenario.afresh(number), self.check.oracle)
        except InvalidCase:
            fresh = None
        if fresh is None or fresh.nan_origins():
            # Generated values do not suit this model, so those that the user gave have to stay.
            fresh = exact_run(self.model, scenario.afresh(number, keeps_given=True), self.check.oracle)
        return fresh

    def _described(
        self, widened: Keys, fresh: Reference, errors: tuple[float, float], fresh_after: float, is_sensitive: bool
    ) -> Repair:
        nodes = dict(all_nodes(self.model.proto.graph))
        raised = {key: form for key, node in nodes.items() if key in widened for form in at_full_accuracy(node)}
        return Repair(
            node_block_list=[node.name or key for key, node in nodes.items() if key in widened],
            rewritten=[
                f"{op_of(nodes[key])} {nodes[key].name or key} {form.description}"
                for key, form in (self._forms | raised).items()
            ],
            errors=errors,
            fresh_errors=(self._error(self.model, fresh), fresh_after),
            is_sensitive=is_sensitive,
            held_errors=self._held_errors(widened),
        )


def _worst_of_all(errors: list[OutputError], reference: Reference) -> float:
    """An output that can no longer be computed has no error to show, and is no better for it."""
    return worst(errors) if len(errors) == len(reference.errors(reference.outputs)) else float("inf")
