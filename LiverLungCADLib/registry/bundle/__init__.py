"""MONAI detection bundles, read as data. Nothing in a bundle is ever run."""
