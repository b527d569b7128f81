"""The host side of the WGSL templates that several operators share."""
