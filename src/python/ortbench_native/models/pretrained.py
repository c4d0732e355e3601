"""Identifies an exact version of a Hugging Face model, without importing PyTorch."""

import hashlib
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..core.errors import BenchmarkError
from ..core.files import check_input, sha256_of, user_path
from . import hub
from .discovery import ModelFile
from .source import Source

_OWNERS = {
    "bert-base-cased": "google-bert",
    "bert-base-uncased": "google-bert",
    "roberta-base": "FacebookAI",
    "xlm-roberta-base": "FacebookAI",
    "distilbert-base-uncased": "distilbert",
    "distilgpt2": "distilbert",
    "gpt2": "openai-community",
}
_READ_SUFFIXES = (".json", ".safetensors", ".bin", ".py", ".txt", ".model")


class Pretrained(Struct, frozen=True, kw_only=True):
    place: str  # a repository or a folder
    revision: str  # its commit, or a hash of the folder's files
    is_local: bool
    cache: str | None = None
    model_class: str | None = None
    layers: int | None = None
    trust_remote_code: bool = False


class PretrainedSource(Source):
    """A model that an engine loads in its published form, which is not a single file."""

    def __init__(self, name: str, pretrained: Pretrained, precision: str, byte_size: int) -> None:
        self.file = ModelFile(name, Path(pretrained.place), None, ())
        self.pretrained, self.precision, self.byte_size = pretrained, precision, byte_size

    @cached_property
    def sha256(self) -> str:
        """A hash of the model's identity, whose revision is a commit or a hash of local files."""
        identity = replace(self.pretrained, cache=None), self.precision
        return hashlib.sha256(msgspec.json.encode(identity)).hexdigest()

    def is_replaced(self) -> bool:
        return False


class Facts(Struct, frozen=True, kw_only=True):
    architecture: str
    inputs: tuple[str, ...]  # every input that the model accepts, in order
    outputs: tuple[tuple[int | str, ...], ...]  # their shapes, with a name for each dynamic axis
    image: tuple[int, ...] | None  # the shape of one image, for a vision model
    vocabulary: int
    longest: int | None  # the maximum sequence length
    layers: int
    heads: int
    width: int
    activation: str
    weight_bytes: int


def files_in(folder: Path) -> list[Path]:
    """Returns the files in a model's folder that loading it may read."""
    return sorted(p for p in folder.iterdir() if p.suffix in _READ_SUFFIXES and p.is_file())


def locate(name: str, cache: str | None) -> Pretrained:
    folder = user_path(name)
    if (folder / "config.json").is_file():
        files = files_in(folder)
        # A repository often has its weights in both formats, and then only safetensors is read.
        has_safetensors = any(path.suffix == ".safetensors" for path in files)
        for path in files:
            if path.suffix == (".safetensors" if has_safetensors else ".bin"):
                check_input(path)
        return Pretrained(place=str(folder.absolute()), revision=sha256_of(files), is_local=True)
    if folder.exists() or name.startswith((".", "/", "~")):
        raise BenchmarkError(
            "it is no folder with a config.json; give one that save_pretrained wrote, or a hub name"
        )
    name, _, revision = name.removeprefix(hub.PREFIX).partition("@")
    repository = f"{_OWNERS[name]}/{name}" if name in _OWNERS else name
    commit = hub.commit_of(repository, revision or None, cache)
    return Pretrained(place=repository, revision=commit, is_local=False, cache=cache)


def check_converted(converted: int, total: int, precision: str) -> None:
    """Raises unless most weights were converted, since the precision's name would then mislead.

    Both counts cover only the weights of matrix products and convolutions.
    """
    if converted <= total / 2:
        raise BenchmarkError(
            f"only {converted / (total or 1):.0%} of its weights can be converted to {precision}, "
            "so this would time fp32; use -p fp32"
        )
