"""The convolutional parts of real speech models, in their own shapes, with random weights."""
