"""Studies: many fits, and what they add up to."""
