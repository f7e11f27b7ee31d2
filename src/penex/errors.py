"""The error that users can put right themselves."""


class InputError(ValueError):
    """Bad data or settings. The message is one line: the cause, then the remedy."""
