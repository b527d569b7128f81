"""Comparison with the oracle, the search for readings, exact twins, and the diagnoses that fit any operator."""
