"""What the Slicer module is made of: the panel, the scene binding and the worker's client."""
