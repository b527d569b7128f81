"""What every operator is made of: its node, its readings, its limits and its answers."""
