"""Reads and rewrites users' WGSL, by the grammar of the WGSL specification. Judging its validity is for compilers."""
