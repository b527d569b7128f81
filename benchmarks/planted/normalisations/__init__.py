"""Faults of softmaxes and normalisations."""
