"""Programs under construction: their variables, inputs, parameters and gradients."""
