"""Resampling along one axis at a time: exact coordinates, filter taps, and their application."""
