"""Softmax attention: one core for every operator of the family."""
