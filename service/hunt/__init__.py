"""Generates cases, groups the failures by cause and shrinks one of each."""
