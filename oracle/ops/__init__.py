"""One folder for each family of operators. `operators()` finds their modules."""

NEGATIVE_AXES_SINCE = 11
"""The opset from which ONNX lets an axis or an index count from the end."""
