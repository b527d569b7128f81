"""The right answer: operators in float64, error bounds, readings and comparison."""
