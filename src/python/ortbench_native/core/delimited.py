"""Detects the delimiter of a CSV or TSV file."""

import io

_DELIMITERS = ",;\t|"
SAMPLE_CHARACTERS = 100_000


def delimiter_of(text: str) -> str:
    """Returns the delimiter, as detected from the start of the text."""
    sample = "".join(io.StringIO(text, newline=None).readlines(SAMPLE_CHARACTERS)).replace("\0", "")
    candidates = [each for each in _DELIMITERS if each in sample] or [","]
    if len(candidates) == 1:
        return candidates[0]
    from clevercsv import Detector  # it is slow to import

    dialect = Detector().detect(sample, delimiters=candidates)
    return str(dialect.delimiter) if dialect and dialect.delimiter else candidates[0]
