"""Splits continuous text into chunks of tokens for a language model."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import UsageError
from ..core.samples import AllData, DataSet, SampleFacts
from ..core.tensors import Array, Feed, from_array, to_array
from .reading import start_of

_MOST_CHARACTERS = 200_000_000
_CHUNK_TOKENS = 512  # as in llama.cpp, so that figures are comparable with its tables
# The tokenizer needs over 100 bytes of memory per token, so the text is encoded in parts. Where
# possible, a part ends before a space or a line break, so that no token is split.
_PART = re.compile(r".{1,50000}(?:(?<=\S)(?=\s)|\Z)|.{1,50000}", re.S)


def chunks(path: Path, tokenizer: Any, vocabulary: int | None, context: int | None) -> AllData:
    """Returns the file's text as one data set per chunk.

    Each set has one feed: a row of token ids, preceded by the tokenizer's start tokens, if any.
    """
    text = start_of(path, _MOST_CHARACTERS + 1)
    if len(text) > _MOST_CHARACTERS:
        raise UsageError(f"{path} has over {_MOST_CHARACTERS:,} characters; give a part of it")
    parts = (tokenizer.encode(part[0], add_special_tokens=False) for part in _PART.finditer(text))
    ids = np.concatenate([np.zeros(0, np.int32), *(np.array(p.ids, np.int32) for p in parts)])
    if not text.strip() or not ids.size:
        raise UsageError(f"{path} has no text; give some running text")
    if vocabulary and ids.max() >= vocabulary:
        raise UsageError(f"its tokenizer has more tokens than its {vocabulary:,}; name its own")
    with_special_tokens = tokenizer.encode("a")
    start_tokens = with_special_tokens.ids[: with_special_tokens.special_tokens_mask.index(0)]
    length = max(min(_CHUNK_TOKENS, context or _CHUNK_TOKENS) - len(start_tokens), 1)

    def read(number: int) -> DataSet:
        chunk = ids[number * length : (number + 1) * length]
        name = f"tokens {number * length + 1:,} to {number * length + len(chunk):,}"
        tokens = from_array(np.array([[*start_tokens, *chunk]], np.int64))
        feed = Feed("input_ids", (tokens,), reason=f"{path.name}, in chunks")
        return DataSet(name, (feed,), samples=[SampleFacts(name)])

    return AllData(math.ceil(len(ids) / length), read)


def tokens_of(feeds: tuple[Feed, ...]) -> Array:
    return to_array(feeds[0].tensors[0])
