"""Faults of Resize and Pad."""
