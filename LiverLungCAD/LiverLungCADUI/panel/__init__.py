"""The widgets of the review module."""
