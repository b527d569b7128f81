"""One formula for each element: arithmetic, activations, logic and casts."""
