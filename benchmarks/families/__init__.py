"""Model-sized rows: each module has `rows()`, which yields cases."""
