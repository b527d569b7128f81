"""Devices, the program runner and the built-in WGSL kernels."""
