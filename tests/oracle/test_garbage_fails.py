"""Garbage never succeeds on ordinary data of a model's size: for any operator, under any combination of readings."""

import random
from contextlib import suppress
from itertools import combinations

import numpy as np
import pytest

from opverify import InvalidCase
from opverify.oracle.core.operator import operators, resolve
from opverify.oracle.generation.generator import CaseGenerator, Excluded
from opverify.oracle.judging.judge import judge, matches
from opverify.oracle.judging.usability import usability
from opverify.types.dtypes import is_float
from tests.support import EFFORT

FEWEST_ELEMENTS = 4


def garbage(right):
    """Each kind that differs from the right output in more than a few elements."""
    shuffled = np.random.default_rng(0).permutation(right.ravel()).reshape(right.shape)
    kinds = {"zeros": np.zeros_like(right), "flipped sign": ~right if right.dtype == bool else -right}
    if is_float(right.dtype.name):
        size = np.sqrt(np.mean(np.square(np.nan_to_num(right.astype(float), posinf=0, neginf=0)))) or 1
        noise = size * np.random.default_rng(0).standard_normal(right.shape)
        kinds |= {"NaN": np.full_like(right, np.nan), "noise": noise.astype(right.dtype)}
    else:
        kinds["noise"] = shuffled
    wrong = {name: np.asarray(output) for name, output in kinds.items()}
    return {name: output for name, output in wrong.items() if np.mean((output != right) & (right == right)) > 0.1}


def ordinary_cases(op, dtype):
    source, only = random.Random(op), {"values": ["random", "positive"], "dtype": [dtype]}
    # A quantity that is cast to an integer type must lie in its range, or ONNX leaves the result open.
    only["to"] = ["float32", "float16", "int32", "int8"]
    for _ in range(40 * EFFORT):
        with suppress(Excluded):
            yield operators()[op].draw(CaseGenerator(op, source.randint, only, "model"))


def succeeds_under(operator, readings, outputs):
    with suppress(InvalidCase):
        reading = operator.under(frozenset(readings))
        return matches(reading, outputs, None) and usability(reading, outputs, None).objection is None
    return False


@pytest.mark.parametrize("op", operators())
def test_garbage_does_not_succeed(op):
    tried = 0
    for dtype in ("float16", "float32", "int32", "uint8", "bool"):
        if tried and not is_float(dtype):
            break
        left = EFFORT
        for case in ordinary_cases(op, dtype):
            operator = resolve(case)
            right, *others = (answer.rounded() for answer in operator.answers())
            # A lone sum may happen to cancel, and then 0 is not far from it.
            is_telling = right.size >= FEWEST_ELEMENTS or (right.size and op in ("Shape", "Size"))
            kinds = garbage(right) if is_telling else {}
            for name, output in kinds.items():
                assert judge(operator, [output, *others]).status == "fail", (name, case)
                questions = sorted(operator.node.open_questions)
                for count in range(1, len(questions) + 1):
                    for readings in combinations(questions, count):
                        assert not succeeds_under(operator, readings, [output, *others]), (name, readings, case)
            tried += len(kinds)
            if not (left := left - bool(kinds)):
                break
    assert tried
