"""Candidates that run beside the command line, never on a server: ONNX Runtime, programs and callables."""
