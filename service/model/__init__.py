"""Checks a whole model, node by node."""
