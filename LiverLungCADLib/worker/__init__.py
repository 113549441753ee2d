"""The process that runs networks for Slicer, and the messages that the two exchange."""
