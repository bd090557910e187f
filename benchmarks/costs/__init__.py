"""The second table: single costs of lodrt's, each beside a baseline."""
