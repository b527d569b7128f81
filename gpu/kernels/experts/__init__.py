"""Kernels of the mixtures of experts."""
