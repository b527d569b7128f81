"""Products and look-ups whose weights are stored in a few bits, with a scale for each block."""
