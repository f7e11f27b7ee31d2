"""An output layer and its loss in one call, exact or with sampled classes."""
