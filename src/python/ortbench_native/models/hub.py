"""Models named `hf:OWNER/REPO[/FILE]`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..core.errors import BenchmarkError, UsageError
from ..core.text import listing

PREFIX = "hf:"
_USUAL_FILES = ("model.onnx", "onnx/model.onnx")


def split(name: str) -> tuple[str, str]:
    parts = name.removeprefix(PREFIX).rstrip("/").split("/")
    if len(parts) < 2 or not all(parts) or ".." in parts:
        raise UsageError(f"'{name}' is not a hub model's name; write hf:OWNER/REPO[/FILE]")
    return "/".join(parts[:2]), "/".join(parts[2:])


@contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else str(error).strip().partition("\n")[0]
        raise BenchmarkError(
            f"cannot get it from Hugging Face ({cause.rstrip('.')}); check the name and the "
            "network, and set HF_TOKEN for a private or gated model"
        ) from error


def choose_file(name: str) -> str:
    repository, place = split(name)
    if place.lower().endswith((".onnx", ".ort")):
        return name
    from huggingface_hub import list_repo_files

    with _explaining_failure():
        files = list_repo_files(repository)
    folder = f"{place}/" if place else ""
    models = [f for f in files if f.startswith(folder) and f.lower().endswith((".onnx", ".ort"))]
    usual = [folder + file for file in _USUAL_FILES if folder + file in models]
    if not models:
        raise UsageError("it holds no .onnx or .ort file; name a repository with an ONNX export")
    if not usual and len(models) > 1:
        raise UsageError(f"it holds several models; add one of these files: {listing(models)}")
    return f"{PREFIX}{repository}/{(usual or models)[0]}"


def download(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    repository, file = split(name)
    with _explaining_failure():
        return Path(hf_hub_download(repository, file))


def commit_of(repository: str, cache: str | None) -> str:
    """The head of its main branch or, without a network, the commit that is in the cache."""
    from huggingface_hub import hf_hub_download

    with _explaining_failure():
        return Path(hf_hub_download(repository, "config.json", cache_dir=cache)).parent.name
