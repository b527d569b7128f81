"""Faults in quantised products."""
