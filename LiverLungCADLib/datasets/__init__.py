"""Labelled CT in the layouts that it is published or saved in, split by patient."""
