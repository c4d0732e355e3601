"""Writes the Python API's typed keywords from the schema, since an editor cannot run that."""

import typing
from pathlib import Path

from ortbench_native.core import schema

MODULE = Path(__file__).parents[1] / "src/python/ortbench_native/core/keywords.py"
START = '''"""The API's keywords, for editors. `make docs` writes this from core/schema.py."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar

Item = TypeVar("Item")
Path: TypeAlias = str | PathLike[str]
Sweep: TypeAlias = Item | Sequence[Item]
'''
SPECIAL = {
    "data": "Path | Iterable[Mapping[str, Any]] | Mapping[str, Any]",
    "input": "Mapping[str, Any]",
    "provider_option": "Mapping[str, str | float]",
    "cores": 'Sweep[int | Literal["big", "little"]]',
}


def annotation(option: schema.Option) -> str:
    kind = option.kind
    words = [f'"{word}"' for word in typing.get_args(kind.type) or kind.words]
    if typing.get_args(kind.type):
        text = f"Literal[{', '.join(words)}]"
    elif words:
        text = f"{kind.type.__name__} | Literal[{', '.join(words)}]"
    elif any(word in kind.metavar for word in ("PATH", "FILE", "LIBRARY", "NEW")):
        text = "Path"
    else:
        text = "tuple[int, ...]" if kind.type is tuple else kind.type.__name__
    text = f"Sweep[{text}]" if option.sweeps or option.repeats else text
    return SPECIAL.get(option.name) or (f"Mapping[str, {text}]" if option.key else text)


def updated_module() -> str:
    classes = {
        "Keywords(TypedDict": schema.OPTIONS.values(),
        "GenerationKeywords(Keywords": schema.GENERATION,
    }
    return START + "".join(
        f"\n\nclass {name}, total=False):\n"
        + "".join(f"    {each.name}: {annotation(each)} | None\n" for each in options)
        for name, options in classes.items()
    )


if __name__ == "__main__":
    MODULE.write_text(updated_module(), "utf-8")
