"""Builds a Program from WGSL templates. wgsl/ holds the templates that several families share."""
