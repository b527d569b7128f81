"""Sums of products: what matrix products and convolutions share."""
