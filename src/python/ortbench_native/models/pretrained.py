"""Names a Hugging Face model exactly, without importing PyTorch."""

from pathlib import Path

from msgspec import Struct

from ..core.errors import BenchmarkError
from ..core.files import check_input, sha256_of, user_path
from . import hub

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


class TorchForm(Struct, frozen=True):
    """What a PyTorch engine is given in place of a model's file."""

    pretrained: Pretrained
    precision: str
    device: str


class Facts(Struct, frozen=True, kw_only=True):
    architecture: str
    inputs: tuple[str, ...]  # all that it can take, in order
    outputs: tuple[tuple[int | str, ...], ...]  # an axis that varies is its name
    image: tuple[int, ...] | None  # of one item, for a vision model
    vocabulary: int
    longest: int | None
    layers: int
    heads: int
    width: int
    activation: str
    weight_bytes: int


def files_in(folder: Path) -> list[Path]:
    """Those that may be read of a model's folder."""
    return sorted(p for p in folder.iterdir() if p.suffix in _READ_SUFFIXES and p.is_file())


def locate(name: str, cache: str | None) -> Pretrained:
    folder = user_path(name)
    if (folder / "config.json").is_file():
        files = files_in(folder)
        # A repository often has its weights in two formats, and only the newer is read.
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
    """Counts the weights of products. Most must be converted, or the precision would mislead."""
    if converted <= total / 2:
        raise BenchmarkError(
            f"only {converted / (total or 1):.0%} of its weights can be converted to {precision}, "
            "so this would time fp32; use -p fp32"
        )
