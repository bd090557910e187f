"""The whole jobs of examples/."""
