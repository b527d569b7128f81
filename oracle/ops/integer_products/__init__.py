"""Matrix products and convolutions of quantised tensors."""
