"""Label files: ours, and those of other programs and data sets."""
