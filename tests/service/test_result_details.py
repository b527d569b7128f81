"""What the server works out about a stored result: its maps, its disputes and its replay."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opverify import Tensor
from opverify.service.runs.heatmaps import _worst_in_cells
from tests.service.test_runs import PAD, RIGHT, submitted


def tensor(values, dtype="float32"):
    return Tensor.from_numpy(np.array(values, dtype)).model_dump(mode="json")


def unary(op, given, output, dtype="float32"):
    return {"case": {"op": op, "inputs": [tensor(given, dtype)]}, "outputs": [tensor(output, dtype)]}


def stored(server, submission):
    return f"/v1/runs/{submitted(server, submission)}/results/0"


FLUSHED = unary("Sqrt", [4, 1e-40, 9], [2, 0, 3])
"""Right only if a device flushes subnormal numbers."""


@pytest.mark.parametrize(
    ("candidate", "status"),
    [
        ({"problem": {"status": "error", "message": "it crashed"}}, "error"),
        ({"problem": {"status": "unsupported", "message": "no such mode"}}, "unsupported"),
        ({"outputs": RIGHT, "faults": [{"cause": "out_of_bounds", "detail": "it wrote past the end"}]}, "fail"),
    ],
)
def test_a_result_without_wrong_outputs_replays_as_it_was(server, candidate, status):
    path = stored(server, {"case": PAD} | candidate)
    replayed = server.post("/v1/verify", content=server.get(f"{path}/request").content).json()
    assert (replayed["status"], replayed["message"]) == (status, server.get(path).json()["message"])


def test_two_float64_that_differ_look_different_in_the_message(server):
    path = stored(server, unary("Identity", [2.6457513110645907], [2.645751311064591], "float64"))
    assert "2.645751311064591, should be 2.6457513110645907" in server.get(path).json()["message"]


def test_the_error_map_agrees_with_the_table_when_outputs_were_not_stored(server):
    path = stored(server, unary("Sqrt", [2, 7], np.sqrt(np.float32([2, 7]))))
    used = server.get(path).json()["allowed_used"]
    assert used > 0
    assert max(server.get(f"{path}/heatmaps/error0").json()["values"]) == pytest.approx(used)


def test_reduced_maps_all_show_the_worst_element_of_a_cell(server):
    right = np.arange(300.0)
    path = stored(server, unary("Identity", right, np.where(right == 200, -1, right)))
    maps = [server.get(f"{path}/heatmaps/{name}0").json() for name in ("oracle", "actual", "error")]
    assert [(each["places"][66], each["values"][66]) for each in maps] == [
        ([0, 200], value) for value in (200, -1, "Infinity")
    ]


def test_a_reduced_input_does_not_hide_a_nan(server):
    values = np.where(np.arange(300) == 200, np.nan, 1)
    path = stored(server, unary("Identity", values, values))
    assert server.get(f"{path}/heatmaps/input0").json()["values"].count("NaN") == 1


@settings(max_examples=50)
@given(*[st.integers(1, 12)] * 4)
def test_each_cell_picks_its_own_largest_error(height, width, down, across):
    errors = np.random.default_rng(height * width).integers(0, 3, (height, width))
    rows, columns = _worst_in_cells(errors, down, across)
    assert rows.shape == (-(-height // down), -(-width // across))
    for row, column in np.ndindex(rows.shape):
        assert (rows[row, column] // down, columns[row, column] // across) == (row, column)
        cell = errors[row * down : (row + 1) * down, column * across : (column + 1) * across]
        assert errors[rows[row, column], columns[row, column]] == cell.max()


def test_an_ambiguous_result_has_its_default_answer_and_disputed_elements(server):
    path = stored(server, FLUSHED)
    assert server.get(path).json()["status"] == "ambiguous"
    (dispute,) = server.get(f"{path}/disputes").json()["outputs"]
    assert (dispute["diff"]["mismatches"], dispute["diff"]["worst"][0]["index"]) == (1, [1])
    assert server.get(f"{path}/heatmaps/default0").json()["values"] == pytest.approx([2, 1e-20, 3], rel=1e-4, abs=0)
