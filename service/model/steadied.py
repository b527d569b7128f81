"""A sensitive model with its sensitive values held at the exact ones.

Its outputs are far off after any rounding, so they show no overflow, and no gain from a repair. These do.
"""

from dataclasses import replace

import numpy as np

from opverify.service.model.exact import Oracle
from opverify.service.model.experiments import from_rounded_inputs
from opverify.service.model.holding import held, holding, showing
from opverify.service.model.reference import Reference
from opverify.service.model.sensitive_values import sensitive_values
from opverify.service.model.values import Value, rounded
from opverify.service.model.visit import Visit
from opverify.service.model.walk import Walk


class Steadied:
    def __init__(self, reference: Reference, oracle: Oracle) -> None:
        """Only what the model's function is sensitive to is held, and not what its formulas lose by rounding."""
        model = reference.walk.model
        self.cuts = sensitive_values(reference, oracle, from_rounded_inputs(oracle, np.random.default_rng(0)))

        def rounding_at_cuts(visit: Visit) -> list[Value]:
            """Rounding a value may tip a decision, and the later ones have to follow from that."""
            named = zip(visit.node.input, visit.inputs, strict=True)
            inputs = [rounded(each) if name in self.cuts else each for name, each in named]
            return oracle.exact(replace(visit, inputs=inputs))

        walk = Walk(showing(model, self.cuts))
        values = reference.scenario.run(lambda inputs, name: walk.run(inputs, rounding_at_cuts, name).values)
        scenario = reference.scenario.with_inputs(
            lambda turn: {held(name): rounded(values[name, turn]) for name in self.cuts}
        )
        self.reference = Reference(Walk(holding(model, self.cuts)), scenario, oracle)
