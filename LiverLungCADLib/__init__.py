"""Find, correct and learn from lesions in CT. For research; not a medical device."""

__version__ = "0.3.0"
