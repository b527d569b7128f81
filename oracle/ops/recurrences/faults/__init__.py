"""The faults that kernels of recurrences are known to have."""
