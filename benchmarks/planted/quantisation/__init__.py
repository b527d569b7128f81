"""Faults of QuantizeLinear and DequantizeLinear."""
