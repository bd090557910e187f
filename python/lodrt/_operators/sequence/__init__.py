"""Functions along sequences, and between their levels."""
