"""What a script or the panel can do with a case. It holds no widgets."""
