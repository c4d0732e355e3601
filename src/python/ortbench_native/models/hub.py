"""Models named `hf:OWNER/REPO[/FILE][@REVISION]`."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..core.cache import cache_entry
from ..core.errors import BenchmarkError, UsageError
from ..core.files import drafted_folder, link_or_copy
from ..core.keys import short_hash
from ..core.text import listing

PREFIX = "hf:"
_SUFFIXES = (".onnx", ".ort")
_USUAL_FILES = ("model.onnx", "onnx/model.onnx")
_NAME = re.compile(r"([^/@]+/[^/@]+)(?:@(refs/[^/]+/[^/]+|[^/]+))?(?:/(.+))?")
_log = logging.getLogger(__name__)


class Place(NamedTuple):
    repository: str
    file: str  # a file, a folder, or empty for the whole repository
    revision: str | None


def split(name: str) -> Place:
    """Parses a hub name. The revision may follow either the repository or the file."""
    text, trailing_revision = name.removeprefix(PREFIX).rstrip("/"), None
    if not text.lower().endswith(_SUFFIXES) and (
        found := re.fullmatch(r"(.+?/.+?/.+?)@(.*)", text)
    ):
        text, trailing_revision = found.groups()
    match, parts = _NAME.fullmatch(text), text.split("/")
    if (
        not match
        or not all(parts)
        or ".." in parts
        or trailing_revision == ""
        or (trailing_revision and match[2])
    ):
        raise UsageError(
            f"'{name}' is not a hub model's name; write hf:OWNER/REPO[/FILE][@REVISION]"
        )
    return Place(match[1], match[3] or "", trailing_revision or match[2])


def _status_of(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


@contextmanager
def _explaining_failure() -> Iterator[None]:
    from huggingface_hub import constants

    try:
        yield
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        status = _status_of(error)
        cause = f"HTTP {status}" if status else str(error).strip().partition("\n")[0]
        message = (
            f"cannot get it from Hugging Face ({cause.rstrip('.')}); check the name, the revision "
            "and the network, and set HF_TOKEN for a private or gated model"
        )
        if constants.HF_HUB_OFFLINE:
            message = "it is not in Hugging Face's cache; run once without HF_HUB_OFFLINE"
        raise BenchmarkError(message) from error


def choose_file(name: str) -> str:
    repository, place, revision = split(name)
    if place.lower().endswith(_SUFFIXES):
        return name
    files, folder = files_of(repository, revision), f"{place}/" if place else ""
    models = [f for f in files if f.startswith(folder) and f.lower().endswith(_SUFFIXES)]
    usual = [folder + file for file in _USUAL_FILES if folder + file in models]
    if not models:
        raise UsageError("it holds no .onnx or .ort file; name a repository with an ONNX export")
    if not usual and len(models) > 1:
        raise UsageError(f"it holds several models; add one of these files: {listing(models)}")
    return f"{PREFIX}{repository}/{(usual or models)[0]}" + (f"@{revision}" if revision else "")


@cache
def files_of(repository: str, revision: str | None) -> list[str]:
    from huggingface_hub import list_repo_files

    try:
        with _explaining_failure():
            return list_repo_files(repository, revision=revision)
    except BenchmarkError as error:
        if _status_of(error.__cause__) or not (cached := _cached_files(repository, revision)):
            raise
        _log.info("the hub is out of reach, so only the cached files of %s count", repository)
        return cached


def _cached_files(repository: str, revision: str | None) -> list[str]:
    from huggingface_hub import CacheNotFound, scan_cache_dir

    with suppress(CacheNotFound):
        return sorted(
            file.file_path.relative_to(snapshot.snapshot_path).as_posix()
            for repo in scan_cache_dir().repos
            if (repo.repo_type, repo.repo_id) == ("model", repository)
            for snapshot in repo.revisions
            if (revision or "main") in (*snapshot.refs, snapshot.commit_hash)
            for file in snapshot.files
        )
    return []


def download(name: str, beside: str | None = None) -> Path:
    """Gets the model or, with `beside`, the file of that name in the model's folder."""
    from huggingface_hub import hf_hub_download

    repository, file, revision = split(name)
    if beside:
        file = Path(file).parent.joinpath(beside).as_posix()
    with _explaining_failure():
        return Path(hf_hub_download(repository, file, revision=revision))


def staged(name: str, model: Path, locations: Sequence[str]) -> Path:
    """Downloads the model's external data, and returns the model's path in a folder with it.

    The folder holds real files. The hub's cache holds symlinks to another folder, which ONNX
    Runtime 1.24 to 1.31 does not follow.
    """
    files = {model.name: model} | {each: download(name, each) for each in locations}
    # The symlinks' targets are named by a hash of their contents, so their paths serve as a key.
    folder = cache_entry("hub", short_hash({k: path.resolve() for k, path in files.items()}))
    if not folder.exists():
        with drafted_folder(folder) as draft:
            for location, path in files.items():
                link_or_copy(path, draft / location)
    return folder / model.name


def commit_of(repository: str, revision: str | None, folder: str | None) -> str:
    """Returns the commit that a revision points to. Without a network, it is the cached one."""
    from huggingface_hub import hf_hub_download

    with _explaining_failure():
        config = hf_hub_download(repository, "config.json", revision=revision, cache_dir=folder)
    return Path(config).parent.name
