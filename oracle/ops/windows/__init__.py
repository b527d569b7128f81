"""Pools over sliding windows, and MaxUnpool."""
