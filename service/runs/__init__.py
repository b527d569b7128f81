"""Stored runs: the database, who fills it, and what is read from it."""
