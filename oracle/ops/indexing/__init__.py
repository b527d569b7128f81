"""Gathers, scatters and OneHot."""
