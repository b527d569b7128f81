"""What the causal convolutions share."""
