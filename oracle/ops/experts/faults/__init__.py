"""How kernels of the mixtures of experts go wrong."""
