"""Reduce operators, global pools, ArgMax, CumSum, CumProd and TopK."""
