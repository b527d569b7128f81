"""The one path from a case and a candidate to a verdict."""
