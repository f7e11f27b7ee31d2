"""The default loss: one rule, evaluated by hand for speed or by autograd for generality."""
