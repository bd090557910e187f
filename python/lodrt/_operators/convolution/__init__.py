"""Convolutions, pools over sliding windows, and the norms that go with them."""
