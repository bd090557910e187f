"""What all rows share: their form, the timing, the peers' environment and the reports."""
