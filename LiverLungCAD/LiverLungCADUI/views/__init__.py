"""What the views show of the open case, and what the mouse does in them."""
