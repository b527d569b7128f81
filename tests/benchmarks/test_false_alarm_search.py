"""The search for false alarms, and the plain numpy operators that it runs."""

import numpy as np
import pytest

from benchmarks import honest, plain
from benchmarks.plain.sums import ORDERS
from opverify import load_cases


@pytest.mark.parametrize("order", dict.fromkeys(ORDERS), ids=str)
def test_every_order_adds_each_term_once(order):
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, shape).astype(np.float32) for shape in [(2, 130, 301), (301, 120)])
    assert np.array_equal(order.total(a, [0, 2]), a.sum((0, 2), keepdims=True))
    assert np.array_equal(order.running_totals(a), a.cumsum(-1))
    assert np.array_equal(order.matmul(a, b), a @ b)
    assert np.array_equal(order.matmul(a[:, :2], b), a[:, :2] @ b)


def test_plain_numpy_raises_no_alarm(tmp_path):
    assert honest.main(["--cases", str(6 * len(plain.IMPLEMENTATIONS)), "--out", str(tmp_path)]) == 0
    assert list(tmp_path.iterdir()) == []


def test_a_failure_is_counted_and_written(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(plain.IMPLEMENTATIONS, "Sqrt", lambda call: call.x + 2)
    assert honest.main(["--cases", "3", "--op", "Sqrt", "--out", str(tmp_path)]) == 1
    assert "| Sqrt |" in capsys.readouterr().out
    assert {case.op for case in load_cases(tmp_path)} == {"Sqrt"}


def test_every_operator_gets_model_sizes():
    drawn = [honest.draw_case(["Abs", "Softmax"], 0, number) for number in range(16)]
    assert {case.op for case, size in drawn if size == "model"} == {"Abs", "Softmax"}
