"""Reduce operators, global pools, ArgMax, CumSum and TopK."""
