"""The command line. Heavy imports wait until a command needs them, so that help is instant."""

import logging
import os
import sys
import time

from penex.errors import InputError, MissingExtraError, needs_extra

_RESUMES = "No finished fit is lost; the same command carries on."


def main() -> None:
    started = time.monotonic()
    logging.basicConfig(format="%(message)s")
    try:
        with needs_extra("cli", "The command line"):
            from penex.cli.commands import make_app

            make_app(started)(sys.argv[1:])
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (InputError, MissingExtraError) as error:
        sys.exit(f"penex: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"penex: {where}{error.strerror or error}. {_RESUMES}")
    except KeyboardInterrupt:
        print(
            f"\npenex: interrupted. {_RESUMES}",
            file=sys.stderr,
        )
        sys.exit(130)
