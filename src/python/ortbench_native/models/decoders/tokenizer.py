"""Converts text to tokens and back, using the model's own `tokenizer.json`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...core.errors import BenchmarkError, UsageError
from ...core.text_files import read_text
from .config import read_json
from .files import TOKENIZER, TOKENIZER_CONFIG, local_file

_NO_LIMIT_FROM = 10**9  # transformers saves a huge number to mean "no limit"


def _tokenizer(companions: Mapping[str, str]) -> Any:
    if TOKENIZER not in companions:
        raise UsageError(f"--text needs a {TOKENIZER} beside the model; add it, or give --prompt")
    return load(local_file(companions[TOKENIZER]))


def load(path: Path) -> Any:
    return load_with_limit(path)[0]


def load_with_limit(path: Path) -> tuple[Any, int | None]:
    """Returns the tokenizer, and the maximum length in tokens if its files give one."""
    from tokenizers import Tokenizer

    text = read_text(path)
    try:
        tokenizer = Tokenizer.from_str(text)
    except Exception as error:  # the package raises nothing narrower
        raise BenchmarkError(f"cannot read {path} ({error}); copy it again") from error
    config = path.with_name(TOKENIZER_CONFIG)
    limit = read_json(config if config.is_file() else None).get("model_max_length")
    if type(limit) is not int or not 0 < limit < _NO_LIMIT_FROM:
        limit = (tokenizer.truncation or {}).get("max_length")
    # A saved tokenizer may be set to pad or truncate every text to one length.
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer, limit


def encode(companions: Mapping[str, str], text: str) -> list[int]:
    if not (ids := _tokenizer(companions).encode(text).ids):
        raise UsageError("--text has no tokens; give some words")
    return list(ids)


def decode(companions: Mapping[str, str], ids: Sequence[int]) -> str:
    """Returns the text with its special tokens, so that an early end-of-text token is visible."""
    return str(_tokenizer(companions).decode(list(ids), skip_special_tokens=False))
