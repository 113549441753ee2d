"""Findings from other programs' files, for the panel, the commands and training alike."""
