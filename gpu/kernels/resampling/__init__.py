"""Resize, Upsample, Pad and GridSample."""
