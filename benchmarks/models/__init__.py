"""Two-layer models of today's blocks, trained on sequences of equal length."""
