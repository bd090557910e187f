"""Loops, branches and decoding."""
