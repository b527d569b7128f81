"""Operators that move elements, or make them from shapes and positions."""
