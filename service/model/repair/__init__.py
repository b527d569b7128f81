"""Mends a model by changing as few of its nodes as will do."""
