"""Faults of rotary embeddings."""
