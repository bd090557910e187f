"""Losses, decoders and distances that score a sequence as a whole."""
