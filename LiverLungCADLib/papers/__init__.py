"""The methods that are the papers' own, and the recipes that reproduce their experiments."""
