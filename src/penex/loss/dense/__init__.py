"""The loss of logits that are held whole: its public forms, and a path for each kind of call."""
