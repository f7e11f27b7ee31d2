"""Finding a column or sheet by its name, and listing names in a message."""

import difflib
import unicodedata
from collections.abc import Collection

from penex.errors import InputError


def fold(name: str) -> str:
    """A name, whatever its letter case and spacing."""
    return unicodedata.normalize("NFKC", " ".join(str(name).split())).casefold()


def find_name(name: str, names: Collection[str], owner: str, what: str = "column") -> str:
    """The spelling that `names` has."""
    return name if name in names else find_names([name], names, owner, what)[name]


def find_names(
    wanted: Collection[str], names: Collection[str], owner: str, what: str = "column"
) -> dict[str, str]:
    folded = {fold(name): name for name in names}
    if missing := [name for name in wanted if fold(name) not in folded]:
        spare = folded.keys() - set(map(fold, wanted))
        nearest = difflib.get_close_matches(fold(missing[0]), spare, 1)
        hint = f"did you mean {folded[nearest[0]]!r}?" if nearest else f"it has {listing(names)}."
        raise InputError(f"{owner} has no {what} {listing(missing)}; {hint}")
    return {name: name if name in names else folded[fold(name)] for name in wanted}


def listing(names: Collection[str], most: int = 12) -> str:
    shown = [repr(name[:40]) for name in names]
    if len(shown) > most:
        shown[most - 2 : -2] = ["..."]
    return ", ".join(shown)
