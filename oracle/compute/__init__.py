"""Chunks, threads and compiled loops, which keep large tensors quick and memory small."""
