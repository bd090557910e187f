"""The public functions that add operators to a program, by family."""
