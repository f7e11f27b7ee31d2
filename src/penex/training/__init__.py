"""The one training loop, the losses it trains with, and how epochs are judged."""
