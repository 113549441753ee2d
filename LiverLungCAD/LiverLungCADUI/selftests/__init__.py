"""The self-tests that Slicer runs for both modules."""
