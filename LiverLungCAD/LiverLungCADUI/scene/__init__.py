"""The MRML side: volumes, ROIs, views and layouts."""
