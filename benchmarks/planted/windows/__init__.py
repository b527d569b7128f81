"""Faults of pools and MaxUnpool."""
