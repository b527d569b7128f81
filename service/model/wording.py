"""What a report says for each cause: the verdict, and the next step."""

from opverify.types.model import Cause

_REPAIR = "add --repair OUT.onnx"
_LOWER_OPTIMISATION = "set graphOptimizationLevel to 'basic', and report the fault to the runtime"
MEASURE_THE_DRIFT = "if that is too far for your use, --rank 3 measures which nodes it comes from"

WORDING: dict[Cause, tuple[str, str]] = {
    "healthy": ("no node is wrong, and the outputs are close to the exact ones", ""),
    "sensitive": (
        "no node is wrong; the model is so sensitive that any rounding changes its outputs",
        "judge its outputs by their use, and not by comparing numbers between devices",
    ),
    "wrong_kernel": (
        "a kernel is wrong",
        f"report the saved case to the runtime, and {_REPAIR} to get a model that avoids the kernel",
    ),
    "runtime_precision": (
        "the runtime loses too much precision",
        f"{_REPAIR} to compute the nodes that need it more precisely",
    ),
    "model_overflow": ("the model overflows by itself, on any runtime", f"{_REPAIR} to run those nodes in float32"),
    "model_underflow": ("the model underflows by itself, on any runtime", f"{_REPAIR} to run those nodes in float32"),
    "model_precision": (
        "the model needs more digits than its types have, on any runtime",
        f"{_REPAIR} to run the nodes that need it in float32",
    ),
    "model_nan": (
        "the model gives NaN even without rounding",
        "if the generated inputs do not suit it, give real ones with --inputs; else look for infinite constants",
    ),
    "nan_from_rounding": (
        "the model turns an honest rounding into NaN, which may happen on any runtime",
        f"guard that node's input in the model; for a Div or a Sqrt, {_REPAIR}",
    ),
    "wrong_fused_kernel": ("the kernel of a fused node is wrong", _LOWER_OPTIMISATION),
    "graph_optimisation": ("every node passes alone, but the optimised graph does not", _LOWER_OPTIMISATION),
    "graph_execution": ("every node passes alone, but the whole graph does not", "report the model to the runtime"),
    "graph_unconfirmed": (
        "every node passes alone, but the model is too sensitive to tell whether the whole graph is right",
        "judge its outputs by their use, or set graphOptimizationLevel to 'disabled' if the graph then agrees",
    ),
    "unchecked": ("the check is not whole", "-v lists the nodes that were not checked, with the reasons"),
}
