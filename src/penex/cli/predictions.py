"""Predictions as CSV that is safe to open in a spreadsheet."""

import re
from collections.abc import Iterable
from typing import IO

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from penex.cli.text import escaped
from penex.data.spreadsheets import as_text

_NEEDS_QUOTES = r"""[",;\t\r\n]"""  # some spreadsheets split cells at semicolons or tabs
_DECIMALS = 6


def write_csv(frames: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    for place, frame in enumerate(frames):
        if file.isatty():  # a file or a pipe gets names exactly as they were written
            frame = frame.rename(columns=escaped).map(lambda c: escaped(c) if type(c) is str else c)
        table = pa.Table.from_pandas(frame.round(_DECIMALS), preserve_index=False)
        texts = [name for name in table.column_names if not pa.types.is_floating(table[name].type)]
        for name in texts:
            table = table.set_column(table.column_names.index(name), name, as_text(table[name]))
        # Arrow quotes all text or none. A class's name is in the header, a row's is not.
        names = frame.get("file", frame.get("id", []))
        awkward = re.search(_NEEDS_QUOTES, "".join([*frame.columns, *names]))
        quoting = "needed" if awkward else "none"
        options = csv.WriteOptions(
            include_header=place == 0, quoting_style=quoting, quoting_header=quoting
        )
        csv.write_csv(table, file, options)
    file.flush()
