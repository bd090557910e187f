"""Cells with a matrix state or a narrow one, each beside a plain C loop."""
