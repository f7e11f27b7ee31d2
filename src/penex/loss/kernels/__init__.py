"""The passes over the logits, where the time goes."""
