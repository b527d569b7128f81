"""Fourier transforms, and the cosine windows that go with them."""
