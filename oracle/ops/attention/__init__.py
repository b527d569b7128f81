"""Softmax attention. Each operator reduces to one description, which the oracle and the kernels both read."""
