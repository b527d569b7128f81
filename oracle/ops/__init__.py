"""One folder for each family of operators. `operators()` finds their modules."""

NEGATIVE_AXES_SINCE = 11
"""The opset from which ONNX lets an axis or an index count from the end."""
FLOAT32_INTEGERS, FLOAT64_INTEGERS = 1 << 24, 1 << 53
"""Each type holds every integer up to this."""
