"""What runs inside the worker process of ONNX Runtime, a Python function or a command."""
