"""Draws cases for hunts and property tests."""
