"""From a volume to findings."""
