"""The values that go into a run and come out of it, and the data sets that they come from."""
