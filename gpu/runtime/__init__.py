"""Opens adapters, and checks, runs and inspects Programs on them."""
