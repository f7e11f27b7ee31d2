"""How a share is written, in sentences and reports alike."""


def percent(share: float) -> str:
    """Whole, except near the ends, where 99.6% must not read as 100%."""
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.05 else f"{share:.0%}"
