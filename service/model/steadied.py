"""A sensitive model with its sensitive values held at the exact ones.

Its outputs are far off after any rounding, so they show no overflow, and no gain from a repair. These do.
"""

import numpy as np

from opverify.service.model.exact import Oracle
from opverify.service.model.experiments import from_rounded_inputs
from opverify.service.model.holding import held, holdable, holding
from opverify.service.model.reference import Reference
from opverify.service.model.sensitive_values import sensitive_values
from opverify.service.model.values import rounded
from opverify.service.model.walk import Walk


class Steadied:
    def __init__(self, reference: Reference, oracle: Oracle) -> None:
        """Only what the model's function is sensitive to is held, and not what its formulas lose by rounding."""
        model = reference.walk.model
        with_noise = from_rounded_inputs(oracle, np.random.default_rng(0))
        self.cuts = sensitive_values(reference, oracle, with_noise, holdable(model.proto.graph))
        walk = Walk(holding(model, self.cuts))
        # Rounding a value at its cut may tip a decision, and the later values have to follow from that.
        values = reference.scenario.run(lambda inputs, name: walk.run(inputs, oracle.exact, name).values)
        scenario = reference.scenario.with_inputs(
            lambda turn: {held(name): rounded(value) for (name, of_pass), value in values.items() if of_pass == turn}
        )
        self.reference = Reference(walk, scenario, oracle)
