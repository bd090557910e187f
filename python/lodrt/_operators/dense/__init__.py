"""Functions of elements and of rows."""
