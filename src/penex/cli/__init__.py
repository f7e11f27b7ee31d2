"""The command line. Heavy imports wait until a command needs them, so that help is instant."""

import errno
import logging
import os
import sys
import time

from penex.cli.text import Formatter, message
from penex.errors import InputError, MissingExtraError, needs_extra

_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


def main() -> None:
    started = time.monotonic()
    (handler := logging.StreamHandler()).setFormatter(Formatter())
    logging.basicConfig(handlers=[handler])
    # A terminal's encoding may lack the letters of a class's name.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    trains = sys.argv[1:2] in (["audit"], ["compare"], ["fit"], ["reproduce"])
    resumes = " No finished fit is lost; the same command carries on." if trains else ""
    try:
        with needs_extra("cli", "The command line"):
            from penex.cli.commands import run

            run(sys.argv[1:], started)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (InputError, MissingExtraError) as error:
        sys.exit(message(f"penex: {error}"))
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        advice = resumes if error.errno in _NO_ROOM else ""
        sys.exit(message(f"penex: {where}{error.strerror or error}.{advice}"))
    except MemoryError:
        sys.exit("penex: out of memory; use fewer rows, columns or --workers.")
    except Exception as error:
        if type(error).__name__ == "OutOfMemoryError":  # torch's, which is slow to import
            sys.exit("penex: the GPU is out of memory; use fewer --workers, or --device cpu.")
        if sys.flags.dev_mode:
            raise
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        sys.exit(message(f"penex: unexpected {cause} (set PYTHONDEVMODE=1 for the details)."))
    except KeyboardInterrupt:
        print(f"\npenex: interrupted.{resumes}", file=sys.stderr)
        sys.exit(130)
