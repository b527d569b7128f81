"""Faults in kernels that read block-quantised weights."""
