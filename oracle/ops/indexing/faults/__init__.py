"""The known ways in which kernels of this family go wrong, for the diagnosis to try."""
