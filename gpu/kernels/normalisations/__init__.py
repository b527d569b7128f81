"""Softmaxes and normalisations."""
