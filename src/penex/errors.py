"""The errors that users can put right themselves."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad data or settings. The message is one line: the cause, then the remedy."""


class MissingExtraError(ModuleNotFoundError):
    """An optional dependency is not installed."""


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn a failed import into one line that says what to install."""
    try:
        yield
    except MissingExtraError:
        raise
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        raise MissingExtraError(
            f'{feature} needs {package}: run pip install ".[{extra}]" in penex\'s folder.',
            name=error.name,
        ) from None
