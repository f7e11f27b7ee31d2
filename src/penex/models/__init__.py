"""From prepared data to trained, saved and reloaded models."""
