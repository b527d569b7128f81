"""Faults of data movement."""
