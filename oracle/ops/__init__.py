"""One folder for each family of operators. `operators()` finds their modules."""
