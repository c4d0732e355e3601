"""The spellings of an execution provider's name."""

import re


def is_library(choice: str) -> bool:
    return bool(re.search(r"[/\\]|\.(so|dll|dylib)\b", choice, re.I))


def short_name(choice: str) -> str:
    """`CUDAExecutionProvider` becomes `cuda`. A library's path stays as it is."""
    return choice if is_library(choice) else choice.lower().replace("executionprovider", "")
