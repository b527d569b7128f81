"""Gathers, scatters, OneHot and NonZero."""
