"""Kernels for matrix products and convolutions of quantised tensors."""
