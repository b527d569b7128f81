"""RNN, GRU and LSTM: one product of X and W for all steps, and then cell_steps.wgsl."""

import math

from opverify.gpu.codegen.builder import Builder, Scalar, Storage, Use
from opverify.gpu.codegen.registry import kernel
from opverify.gpu.kernels.elementwise.formulas import unary_formula
from opverify.gpu.kernels.elementwise.map import Operand, apply
from opverify.gpu.kernels.movement.strided_copy import strided_copy
from opverify.gpu.kernels.products.multiply import multiply
from opverify.gpu.kernels.products.product import Product, Span
from opverify.gpu.kernels.recurrences.inputs import given
from opverify.gpu.kernels.recurrences.turns import passes_over
from opverify.gpu.kernels.reductions.fold_axes import fold_axes
from opverify.gpu.kernels.reductions.reduce import FOLDS
from opverify.oracle.ops.recurrences.quantized_lstm import DynamicQuantizeLSTM
from opverify.oracle.ops.recurrences.recurrent import GRU, LSTM, RNN, Recurrent

_PLANES = 3
_STATE_PLANES = ("HIDDEN", "SECOND")
_NARROW, _WIDE = 32, 256
"""The sizes of a workgroup."""
_OTHER_TURNS = 16
"""Allowed for in each step and for each unit, beside the sums over the hidden state."""
_FORMULAS = {
    "Relu": "select(a, 0.0, is_negative(a))",
    "Affine": "p.alpha * a + p.beta",
    "ThresholdedRelu": "select(0.0, a, !float_is_nan(a) && float_key(a) >= float_key(p.alpha))",
    "ScaledTanh": "p.alpha * hyperbolic_tangent(p.beta * a)",
}


@kernel(RNN, GRU, LSTM, without=["float64"], note="hidden sizes up to about 2,000")
def recurrent(op: Recurrent, build: Builder) -> None:
    columns = op.gates * op.hidden
    r = build.scratch(op.dtype, build.input("R").size)
    transposed = Operand(build.input("R"), (columns * op.hidden, 1, op.hidden))
    strided_copy(build, transposed, r, (op.directions, op.hidden, columns))
    _run(op, build, _project(op, build, build.input("X"), build.input("W"), op.steps), r, together=1)


@kernel(DynamicQuantizeLSTM, note="the batch times the square of the hidden size up to about 12 million")
def quantized_lstm(op: DynamicQuantizeLSTM, build: Builder) -> None:
    columns = op.gates * op.hidden

    def dequantized(name: str, shape: tuple[int, ...], strides: tuple[int, ...], column_axis: int) -> Storage:
        """With the axes of `shape`, along which the levels have `strides`."""
        by_column = [columns, 0, 0]
        by_column[column_axis] = 1
        is_per_column = len(op.node.input(f"{name}_scale").shape) == 2
        parameters = [
            Operand(build.input(name + part), tuple(by_column) if is_per_column else (1, 0, 0))
            for part in ("_zero_point", "_scale")
        ]
        weights = build.scratch("float32", math.prod(shape))
        apply(build, "(f32(a) - f32(b)) * c", [Operand(build.input(name), strides), *parameters], weights, shape)
        return weights

    shape = (op.longest * op.batch * op.features,)
    x, extremes = build.scratch("float32", shape[0]), []
    for kind in ("Min", "Max"):
        extreme = build.scratch("float32", 1)
        fold_axes(build, FOLDS[kind]("float32"), shape, [0], extreme)
        extremes.append(Operand(extreme, (0,)))
    operands = [Operand(build.input("X"), (1,)), *extremes]
    apply(build, "on_levels(a, b, c)", operands, x, shape, libraries=["dynamic_levels"])
    w = dequantized("W", (op.directions, columns, op.features), (op.features * columns, 1, columns), column_axis=1)
    r = dequantized("R", (op.directions, op.hidden, columns), (op.hidden * columns, columns, 1), column_axis=2)
    # The hidden state has one range for the whole batch, so one workgroup must see it all.
    _run(op, build, _project(op, build, x, w, op.longest), r, together=op.batch)


def _project(op: Recurrent, build: Builder, x: Storage, w: Storage, steps: int) -> Storage:
    rows, columns = steps * op.batch, op.directions * op.gates * op.hidden
    projected = build.scratch("float32", rows * columns)
    if rows:
        product = Product(
            {"a": x, "b": w, "y": projected},
            batch=[],
            rows=[Span(rows, {"a": op.features, "y": columns})],
            columns=[Span(columns, {"b": op.features, "y": 1})],
            inner=[Span(op.features, {"a": 1, "b": 1})],
        )
        multiply(build, product)
    return projected


def _run(op: Recurrent, build: Builder, projected: Storage, r: Storage, together: int) -> None:
    size = op.directions * op.batch * op.hidden
    states = build.scratch("float32", _PLANES * size)
    extents = {"directions": op.directions, "batch": op.batch, "hidden": op.hidden, "steps": op.steps}
    ends = list(zip(_STATE_PLANES, op.state_names, strict=False))
    for plane, (initial, _) in ends:
        uses = {"states": states.write(), **given(op, build, initial=initial)}
        build.dispatch("cell_ends", size, uses, extents, plane=plane, is_batch_major=op.is_batch_major)
    _take_steps(op, build, {"projected": projected.read(), "r": r.read(), "states": states.write()}, extents, together)
    for plane, (_, final) in ends:
        if final in op.output_names:
            last = build.output(op.output_names.index(final))
            uses = {"states": states.read(), "last": last.write(), **given(op, build, lengths="sequence_lens")}
            uniforms = extents | {"fewest_steps": 0 if op.keeps_state_if_empty else 1}
            build.dispatch("cell_ends", size, uses, uniforms, plane=plane, is_batch_major=op.is_batch_major)


def _take_steps(op: Recurrent, build: Builder, uses: dict[str, Use], extents: dict[str, int], together: int) -> None:
    uses = uses | given(op, build, lengths="sequence_lens", biases="B", peepholes="P")
    if "Y" in op.output_names:
        uses["y"] = build.output().write()
    units = together * op.hidden
    workgroup_size = _NARROW if units <= _NARROW else _WIDE
    activations = [each for of_direction in op.activations for each in of_direction]
    y_strides = (op.directions * op.batch, op.batch, 1)
    if op.is_batch_major:
        y_strides = (op.directions, 1, op.steps * op.directions)
    uniforms: dict[str, Scalar | list[Scalar]] = {
        **extents,
        "together": together,
        "team": workgroup_size,
        "first_backwards": op.runs_backwards.count(False),
        "time_stride": 1 if op.is_batch_major else op.batch,
        "item_stride": op.steps if op.is_batch_major else 1,
        "y_stride": [stride * op.hidden for stride in y_strides],
        "clip": float(op.node.attributes["clip"] or 0),
        **{name: [float(each.parameters.get(name, 0)) for each in activations] for name in ("alpha", "beta")},
    }
    formulas = tuple(
        tuple((_FORMULAS.get(each.name) or unary_formula(each.name, {}), each.clip is not None) for each in in_place)
        for in_place in zip(*op.activations, strict=True)
    )
    resets_first = isinstance(op, GRU) and not op.linear_before_reset
    sums_per_unit = op.gates if resets_first else 1
    turns = math.ceil(units / workgroup_size) * (sums_per_unit * op.hidden + _OTHER_TURNS) + _OTHER_TURNS
    for first, last in passes_over(op.steps, turns):
        build.dispatch(
            "cell_steps",
            op.directions * op.batch // together * workgroup_size,
            uses,
            uniforms | {"first_step": first, "last_step": last},
            workgroup_size,
            cell="LSTM" if isinstance(op, LSTM) else op.node.op,
            gates=op.gates,
            formulas=formulas,
            resets_first=resets_first,
            couples_gates=isinstance(op, LSTM) and op.couples_gates,
            is_quantised=isinstance(op, DynamicQuantizeLSTM),
        )
