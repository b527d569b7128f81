"""Faults of reductions."""
