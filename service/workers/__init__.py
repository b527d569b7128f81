"""Processes with a deadline, for whatever can crash or hang."""
