"""The networks, and the folders that hold their weights."""
