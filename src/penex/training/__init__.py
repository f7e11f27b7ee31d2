"""One training loop, and the networks and losses that it runs. Arrays in, weights out."""
