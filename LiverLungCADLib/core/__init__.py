"""The values that every other layer shares. Needs only what Slicer bundles."""
