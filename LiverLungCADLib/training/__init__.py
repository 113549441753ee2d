"""From labelled scans and a recipe to a model folder. Needs the `train` extra."""
