"""Recurrences."""

from benchmarks.plain.recurrences import causal, cells, linear

IMPLEMENTATIONS = causal.IMPLEMENTATIONS | cells.IMPLEMENTATIONS | linear.IMPLEMENTATIONS
