"""Mixtures of experts: each token goes through the few small networks that a router picks for it."""
