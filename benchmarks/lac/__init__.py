"""A Fluid model, beside Paddle's own predictor."""
