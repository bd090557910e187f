"""What runs a program: executors, saved models and ranks."""
