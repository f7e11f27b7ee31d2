"""Messages as the terminal shows them: options as flags, and control characters as text."""

import logging
import re
from dataclasses import fields, is_dataclass

from penex import options

_OPTIONS = {"out", "id", "threshold"} | {
    field.name for each in vars(options).values() if is_dataclass(each) for field in fields(each)
}
# All but the line feed and the tab, and the marks that reverse the direction of text.
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escaped(text: str) -> str:
    """A name in the user's data cannot then move the cursor or change the colours."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def message(text: str) -> str:
    """Lower layers write an option as `date_order` or `date_order=dmy`, as in Python."""

    def flag(found: re.Match[str]) -> str:
        name, _, value = found[1].partition("=")
        written = f"--no-{name}" if value == "False" else f"--{name} {value}".strip()
        return written.replace(name, name.replace("_", "-"), 1) if name in _OPTIONS else found[0]

    return escaped(re.sub(r"`(\w+(?:=[^`]*)?)`", flag, text))


class Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return message(record.getMessage())
