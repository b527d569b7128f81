"""Reductions, global pools and CumSum."""

from collections.abc import Callable

import numpy as np

from benchmarks.plain.call import Call, Implementation
from opverify.types.dtypes import Array

_Axes = tuple[int, ...]


def maximum(call: Call, axes: _Axes) -> Array:
    return np.asarray(call.x.max(axes, keepdims=True, initial=-np.inf))


def _log_sum_exp(call: Call, axes: _Axes) -> Array:
    top = maximum(call, axes)
    top = np.where(np.isfinite(top), top, 0)
    return np.asarray(np.log(call.order.total(np.exp(call.x - top), axes)) + top)


def _lp_norm(call: Call, axes: _Axes) -> Array:
    return np.asarray(call.order.total(np.abs(call.x) ** call.number("p"), axes) ** (1 / call.number("p")))


_REDUCTIONS: dict[str, Callable[[Call, _Axes], Array]] = {
    "ReduceSum": lambda call, axes: call.order.total(call.x, axes),
    "ReduceMean": lambda call, axes: call.order.mean(call.x, axes),
    "ReduceL1": lambda call, axes: call.order.total(np.abs(call.x), axes),
    "ReduceL2": lambda call, axes: np.sqrt(call.order.total(call.x * call.x, axes)),
    "ReduceSumSquare": lambda call, axes: call.order.total(call.x * call.x, axes),
    "ReduceLogSum": lambda call, axes: np.log(call.order.total(call.x, axes)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceProd": lambda call, axes: call.x.prod(axes, keepdims=True),
    "ReduceMax": maximum,
    "ReduceMin": lambda call, axes: call.x.min(axes, keepdims=True, initial=np.inf),
}


def _reduce(call: Call) -> Array:
    given = call.optional(1)
    axes = tuple(call.attributes.get("axes", []) if given is None else given.tolist())
    if not axes and not call.attributes.get("noop_with_empty_axes"):
        axes = tuple(range(call.x.ndim))
    y = np.asarray(_REDUCTIONS[call.op](call, axes))
    return y if call.attributes["keepdims"] else y.squeeze(axes)


def _spatial_axes(call: Call) -> _Axes:
    return tuple(range(2, call.x.ndim))


def _cum_sum(call: Call) -> Array:
    axis = int(call.inputs[1].item())
    step = -1 if call.attributes["reverse"] else 1
    totals = call.order.running_totals(np.moveaxis(call.x, axis, -1)[..., ::step])
    if call.attributes["exclusive"]:
        totals = np.concatenate([np.zeros_like(totals[..., :1]), totals[..., :-1]], -1)
    return np.moveaxis(totals[..., ::step], -1, axis)


IMPLEMENTATIONS: dict[str, Implementation] = {
    **dict.fromkeys(_REDUCTIONS, _reduce),
    "GlobalAveragePool": lambda call: call.order.mean(call.x, _spatial_axes(call)),
    "GlobalMaxPool": lambda call: maximum(call, _spatial_axes(call)),
    "GlobalLpPool": lambda call: _lp_norm(call, _spatial_axes(call)),
    "CumSum": _cum_sum,
}
