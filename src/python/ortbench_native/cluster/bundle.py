"""The files that a group of cases reads, and their copies on a host."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from ..core.cache import cache_entry
from ..core.case import TENSOR_FILE_SUFFIXES, Case
from ..core.errors import UsageError
from ..core.files import link_or_copy, user_path
from ..core.keys import with_paths
from ..core.provider_names import is_library
from ..models import conv_model, examples
from ..models.data_places import files_read
from ..models.decoders.files import GRAPHS, local_file, tokenizer_file
from ..models.source import Source
from ..workers.runtimes import find_runtime, is_release

# Stands for the folder in which a host rebuilds our files, at their own paths.
ROOT = "<ortbench files>"


def is_built_in(model: str) -> bool:
    """Each host makes these for itself."""
    return model.startswith((examples.PREFIX, conv_model.PREFIX + "Rank:"))


def _below_root(path: Path) -> str:
    whole = Path(os.path.abspath(path))  # noqa: PTH100  (must not follow links)
    return "/".join([ROOT, *filter(None, [re.sub(r"\W", "", whole.drive)]), *whole.parts[1:]])


def pack(
    case: Case, source: Source | None, source_of: Callable[[str], Source]
) -> tuple[Case, dict[str, Path]]:
    """The case as a host is to see it, and the files that it names."""
    files: dict[str, Path] = {}

    def sent(path: Path) -> str:
        if not path.is_file():
            raise UsageError(f"{path} does not exist; check the path")
        files[_below_root(path)] = path
        return _below_root(path)

    workload, settings = case.workload, case.settings
    for path in [
        *files_read(workload, source.file if source else None),
        *(source.file.files if source else ()),
    ]:
        sent(path)
    replacements = {}
    for old, new in workload.replacements.items():
        replacements[old], *_ = map(sent, source_of(new).file.files)
    model = source and (source.file.recording or source.file.path)
    overrides = {
        name: sent(user_path(text)) if text.lower().endswith(TENSOR_FILE_SUFFIXES) else text
        for name, text in workload.overrides.items()
    }
    workload = replace(
        workload,
        model=_below_root(model) if model else workload.model,
        replacements=replacements,
        tokenizer=workload.tokenizer and sent(tokenizer_file(workload.tokenizer)),
        data=workload.data and _below_root(user_path(workload.data)),
        overrides=overrides,
    )
    if workload.generation:
        companions = {}
        for role, name in workload.companions.items():
            own = source_of(name).file.files if role in GRAPHS else [local_file(name)]
            companions[role], *_ = map(sent, own)
        workload = replace(workload, generation=replace(workload.generation, companions=companions))
    settings = replace(settings, custom_ops=tuple(sent(Path(each)) for each in settings.custom_ops))
    if settings.runtime != "installed" and not is_release(settings.runtime):
        runtime = find_runtime(settings.runtime)
        for provider in runtime.provider_libraries() if settings.provider != "cpu" else ():
            sent(provider)
        settings = replace(settings, runtime=sent(runtime.library))
    library, device = re.split(r"(@[0-9]+)?\Z", settings.provider, maxsplit=1)[:2]
    if is_library(library):
        settings = replace(settings, provider=sent(user_path(library)) + (device or ""))
    return Case(workload, settings, case.plan), files


def stored(digest: str) -> Path:
    return cache_entry("cluster", digest)


def unpack(cases: Sequence[Case], files: Mapping[str, str], folder: Path) -> Sequence[Case]:
    """On a host that has every file."""

    def here(text: str) -> str:
        return text.replace(ROOT, str(folder), 1) if text.startswith(ROOT) else text

    for name, digest in files.items():
        link_or_copy(stored(digest), Path(here(name)))
    return [with_paths(case, here) for case in cases]
