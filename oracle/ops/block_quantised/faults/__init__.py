"""The known faults of kernels that read block-quantised weights."""
