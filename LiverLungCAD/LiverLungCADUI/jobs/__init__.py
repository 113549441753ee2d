"""The worker's client, the jobs that it is given, and installing what they need."""
