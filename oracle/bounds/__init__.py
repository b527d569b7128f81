"""The one algebra of errors: what a correct implementation can lose in each operation, and how that composes."""
