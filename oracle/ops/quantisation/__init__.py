"""Between floats and scaled integers."""
