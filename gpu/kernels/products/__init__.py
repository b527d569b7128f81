"""Matrix products, Einsum and convolutions."""
