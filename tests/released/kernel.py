def wrong_abs(x):
    """Right only for numbers that are not negative."""
    return x
