"""Faults in mixtures of experts."""
