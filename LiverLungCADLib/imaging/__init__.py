"""Reading CT, resampling and measuring it, and putting its phases together."""
