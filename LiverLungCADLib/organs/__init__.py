"""What is particular to each organ."""
