"""Faults of matrix products and convolutions."""
