"""The files that a group of cases reads, and their copies on a host."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from ..core.case import TENSOR_FILE_SUFFIXES, Case
from ..core.errors import UsageError
from ..core.files import user_path
from ..core.keys import with_paths
from ..engines.loader import Loader
from ..inputs.data_places import files_read
from ..models.decoders.files import GRAPHS, local_file, tokenizer_file
from ..models.source import Source

# A placeholder for the folder in which a host recreates our files, each under its absolute path.
ROOT = "<ortbench files>"


def _below_root(path: Path) -> str:
    absolute = Path(os.path.abspath(path))  # noqa: PTH100  (must not follow links)
    parts = [ROOT]
    if drive := re.sub(r"\W", "", absolute.drive):
        parts.append(drive)
    return "/".join([*parts, *absolute.parts[1:]])


def pack(
    case: Case, source: Source | None, source_of: Callable[[str], Source], loader: Loader
) -> tuple[Case, dict[str, Path]]:
    """Returns the case with its paths moved below ROOT, and its files by their relative paths."""
    files: dict[str, Path] = {}

    def add_file(path: Path) -> str:
        """Adds a file to those that are sent, and returns its path below ROOT."""
        if not path.is_file():
            raise UsageError(f"{path} does not exist; check the path")
        files[_below_root(path).removeprefix(f"{ROOT}/")] = path
        return _below_root(path)

    workload, settings = case.workload, case.settings
    needed = list(files_read(workload, source.file if source else None))
    if source:
        needed += source.file.files
    for path in needed:
        add_file(path)
    replacements = {}
    for old, new in workload.replacements.items():
        replacements[old], *_ = map(add_file, source_of(new).file.files)
    model = source and (source.file.recording or source.file.path)
    overrides = {
        name: add_file(user_path(text)) if text.lower().endswith(TENSOR_FILE_SUFFIXES) else text
        for name, text in workload.overrides.items()
    }
    workload = replace(
        workload,
        model=_below_root(model) if model else workload.model,
        replacements=replacements,
        tokenizer=workload.tokenizer and add_file(tokenizer_file(workload.tokenizer)),
        data=workload.data and _below_root(user_path(workload.data)),
        overrides=overrides,
    )
    if workload.generation:
        companions = {}
        for role, name in workload.companions.items():
            paths = source_of(name).file.files if role in GRAPHS else [local_file(name)]
            companions[role], *_ = map(add_file, paths)
        workload = replace(workload, generation=replace(workload.generation, companions=companions))
    settings = replace(
        settings, custom_ops=tuple(add_file(Path(each)) for each in settings.custom_ops)
    )
    settings = loader.for_another_host(settings, add_file)
    return Case(workload, settings, case.plan), files


def unpack(cases: Sequence[Case], folder: Path) -> Sequence[Case]:
    """Returns the cases with the paths that their files have on this host."""

    def local_path(text: str) -> str:
        return text.replace(ROOT, str(folder), 1) if text.startswith(ROOT) else text

    return [with_paths(case, local_path) for case in cases]
