"""The bodies that /docs offers. The tests post each one."""

import json
from typing import Any

_RESIZE = {
    "op": "Resize",
    "attributes": {"mode": "linear"},
    "inputs": [
        {"dtype": "float32", "shape": [1, 1, 2, 2], "values": [1, 2, 3, 4]},
        None,
        {"dtype": "float32", "shape": [4], "values": [1, 1, 2, 2]},
    ],
}
_PAD = {
    "op": "Pad",
    "attributes": {"mode": "reflect"},
    "inputs": [
        {"dtype": "float32", "shape": [3], "values": [1, 2, 3]},
        {"dtype": "int64", "shape": [2], "values": [2, 0]},
    ],
}
_GENERATED = {
    "op": "GlobalMaxPool",
    "inputs": [{"dtype": "float16", "shape": [1, 4, 64, 64], "generate": {"kind": "random", "seed": 1}}],
}
_PADDED = {"outputs": [{"dtype": "float32", "shape": [5], "values": [3, 2, 1, 2, 3]}]}

CASES: dict[str, Any] = {"Bilinear Resize": _RESIZE, "Reflecting Pad": _PAD, "Generated input": _GENERATED}
VERIFICATIONS: dict[str, Any] = CASES | {
    "Outputs computed elsewhere": _PAD | _PADDED,
    "ONNX Runtime on the server": _PAD | {"candidate": "onnxruntime:cpu"},
}
RUNS: dict[str, Any] = {
    "The fixtures of one operator": {"op": "Pad"},
    "Uploaded cases": {"cases": [_RESIZE, _PAD]},
}
SUBMISSIONS: dict[str, Any] = {
    "Outputs computed elsewhere": {"case": _PAD, "candidate": {"kind": "outputs", "name": "my runtime"} | _PADDED}
}
CASE_FILES: dict[str, Any] = {
    "A case with a comment": {"name": "pad.jsonc", "text": f"// Reflects at the start.\n{json.dumps(_PAD)}"}
}
DRAFTS: dict[str, Any] = {
    "The built-in kernels": {"case": json.dumps(_PAD)},
    "Outputs computed elsewhere": {"case": json.dumps(_PAD), "outputs": json.dumps(_PADDED["outputs"])},
}
