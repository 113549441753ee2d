"""Reading, resampling and generating CT."""
