"""Readers of CT formats. Each gives `Source`s, which `imaging.survey` collects."""
