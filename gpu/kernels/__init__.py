"""One folder for each family of operators, with Python beside its WGSL. The registry finds their modules."""
