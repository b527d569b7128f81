"""The rows of each family: `rows()` yields model-sized cases, and `fixed_rows()` its share of the fixed table."""
