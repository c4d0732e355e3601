"""Text to tokens and back, through the model's own `tokenizer.json`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...core.errors import BenchmarkError, UsageError
from ...core.files import refuse_lfs_pointer
from .files import TOKENIZER, local_file


def _tokenizer(companions: Mapping[str, str]) -> Any:
    if TOKENIZER not in companions:
        raise UsageError(f"--text needs a {TOKENIZER} beside the model; add it, or give --prompt")
    return load(local_file(companions[TOKENIZER]))


def load(path: Path) -> Any:
    from tokenizers import Tokenizer

    refuse_lfs_pointer(path)
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # the package raises nothing narrower
        raise BenchmarkError(f"cannot read {path} ({error}); copy it again") from error
    # A saved tokenizer may pad or cut every text to one length.
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def encode(companions: Mapping[str, str], text: str) -> list[int]:
    if not (ids := _tokenizer(companions).encode(text).ids):
        raise UsageError("--text has no tokens; give some words")
    return list(ids)


def decode(companions: Mapping[str, str], ids: Sequence[int]) -> str:
    """It keeps special tokens, so that an early end of the text shows."""
    return str(_tokenizer(companions).decode(list(ids), skip_special_tokens=False))
