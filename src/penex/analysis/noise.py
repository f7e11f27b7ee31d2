"""What the commands say about wrong labels."""

TRUSTED_TEST = "Scores take the test labels as right; wrong ones would inflate the log loss."


def floor_note(share: float, stated: bool) -> str:
    allowing = "Probabilities are of the true class"
    if stated:
        return f"{allowing}, given that {percent(share)} of the labels are wrong."
    return (
        f"About {percent(share)} of the labels look wrong at random, and systematic errors would "
        f"come on top; penex audit finds them. {allowing}; `wrong_share=0` trusts the labels."
    )


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.99 < share < 1 else f"{share:.0%}"
