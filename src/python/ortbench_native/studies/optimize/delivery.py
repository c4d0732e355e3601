"""Puts the chosen model, its recipe and its companion files where the user asked."""

import filecmp
import json
import os
import secrets
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from ...core.errors import UsageError, errors_about
from ...core.files import cannot_write, user_path
from ...core.recipe import RECIPE_VERSION, Recipe
from ...core.text_files import read_text
from ..protection import check_not_read, check_writable

_GENAI_CONFIG = "genai_config.json"


def read_recipe(name: str) -> Recipe:
    with errors_about(f"--recipe {name}", UsageError):
        try:
            fields = json.loads(read_text(user_path(name)))
            version = fields.get("recipe_version") if isinstance(fields, dict) else None
            if version is None:
                raise UsageError("it is no recipe; give the .recipe.json that 'optimize' saved")
            if version != RECIPE_VERSION:
                raise UsageError(f"it has version {version}; upgrade ortbench")
            return msgspec.convert(fields, Recipe)
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            raise UsageError(f"it is damaged ({error}); correct it, or search again") from error


class Delivery:
    """Checks at the start that every file can be written, and replaces none unless asked to."""

    def __init__(
        self, name: str, overwrite: bool, inputs: Sequence[str], recipe: str | None
    ) -> None:
        if not name.lower().endswith(".onnx"):
            raise UsageError(f"--output {name} needs the suffix .onnx; add it")
        self.name, self._overwrite, self._inputs = name, overwrite, inputs
        self.path = check_writable("--output", name, inputs, may_be_model=True)
        self._recipe_path = self.path.with_suffix(".recipe.json")
        # A recipe that is applied need not be saved over itself.
        is_same = recipe is not None and user_path(recipe).resolve() == self._recipe_path.resolve()
        self._saves_recipe = not is_same
        self._companions: dict[Path, Path] = {}
        for path in (self.path, self.path.with_name(f"{self.path.name}.data")):
            self._check(path)
        if self._saves_recipe:
            self._check(self._recipe_path)

    def _check(self, path: Path) -> None:
        check_not_read("--output", path, self._inputs)
        if os.path.lexists(path) and not self._overwrite:
            raise UsageError(f"{path} exists; give another --output, or add --overwrite")

    def add_graphs(self, names: Sequence[str]) -> None:
        """Checks the names of further graphs that the recipe rewrites."""
        for name in names:
            self._check(self.path.with_name(name))
            self._check(self.path.with_name(f"{name}.data"))

    def add_companions(self, files: Mapping[str, Path]) -> None:
        """Notes files that must lie beside the model, under these names."""
        for name, source in files.items():
            path = self.path.parent / name
            if path.is_file() and filecmp.cmp(path, source, shallow=False):
                if name != _GENAI_CONFIG:
                    continue
                raise UsageError(f"{path} names the original model; put --output in another folder")
            self._check(path)
            self._companions[path] = source

    def write(self, folder: Path, recipe: Recipe) -> list[str]:
        """Copies a candidate's folder, and returns the names of the files beside the model."""
        files = {self.path.with_name(each.name): each for each in sorted(folder.iterdir())}
        contents: dict[Path, Path | bytes] = {**self._companions, **files}
        for path, source in self._companions.items():
            if path.name == _GENAI_CONFIG:
                config = json.loads(read_text(source))
                config["model"]["decoder"]["filename"] = self.path.name
                contents[path] = json.dumps(config, indent=2).encode()
        if self._saves_recipe:
            contents[self._recipe_path] = msgspec.json.format(msgspec.json.encode(recipe)) + b"\n"
        for path in contents:
            self._check(path)  # one may have appeared during the search
        _write_all(contents)
        return [path.name for path in contents if path != self.path]


def _write_all(contents: Mapping[Path, Path | bytes]) -> None:
    """Renames the files into place only once all are complete, so a full disk damages none."""
    drafts = {path: path.with_name(f".ortbench-{secrets.token_hex(4)}.tmp") for path in contents}
    try:
        for path, content in contents.items():
            path.parent.mkdir(exist_ok=True)
            if isinstance(content, bytes):
                drafts[path].write_bytes(content)
            else:
                shutil.copyfile(content, drafts[path])
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
