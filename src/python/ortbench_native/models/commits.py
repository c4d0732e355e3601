"""Reads a model as it was at a git commit, and finds the commits that changed it.

Files are copied from git's object store into the cache, so the work tree is never touched.
"""

import os
import subprocess
from pathlib import Path, PurePosixPath

from ..core.cache import cache_entry
from ..core.errors import BenchmarkError, UsageError
from ..core.files import drafted_folder, user_path
from ..core.keys import short_hash
from .skeleton import read_skeleton

PREFIX = "git:"
_LARGEST_CONFIG_BYTES = 20_000_000


def split(name: str) -> tuple[str, Path]:
    """Splits `git:REVISION:PATH` into the revision and the path."""
    revision, _, path = name.removeprefix(PREFIX).partition(":")
    if not revision or not path:
        raise UsageError(f"'{name}' lacks a revision or a path; write git:HEAD~1:model.onnx")
    return revision, user_path(path)


class Repository:
    def __init__(self, file: Path) -> None:
        """Finds the repository that contains `file`. The file need not exist any more."""
        self.root = next(each for each in file.absolute().parents if each.is_dir())
        top = self.run("rev-parse", "--show-toplevel", problem=f"{file} is in no git repository")
        self.root = Path(os.fsdecode(top.rstrip(b"\r\n"))).resolve()
        self.path = (file.parent.resolve() / file.name).relative_to(self.root).as_posix()

    def run(self, *words: str, problem: str = "git failed", into: Path | None = None) -> bytes:
        command = ["git", "--literal-pathspecs", "-C", str(self.root), *words]
        try:
            if into is None:
                return subprocess.run(command, capture_output=True, check=True).stdout
            into.parent.mkdir(parents=True, exist_ok=True)
            with into.open("wb") as file:
                subprocess.run(command, stdout=file, stderr=subprocess.PIPE, check=True)
            return b""
        except FileNotFoundError as error:
            raise UsageError("git was not found; install it") from error
        except subprocess.CalledProcessError as error:
            cause = (os.fsdecode(error.stderr).strip().splitlines() or ["no message"])[-1]
            raise UsageError(f"{problem} ({cause}); check the path and the revision") from error

    def words(self, *words: str) -> list[str]:
        """Runs a git command with NUL-separated output, and returns the fields."""
        return [each for each in os.fsdecode(self.run(*words)).split("\0") if each]

    def commit(self, revision: str) -> str:
        words = "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"
        return self.run(*words, problem=f"there is no commit '{revision}'").decode().strip()

    def copy(self, commit: str, path: PurePosixPath, folder: Path, name: str) -> None:
        """Writes a file as it was at `commit` to `folder / name`.

        Git's filters are applied, so a file in Git LFS is copied with its real contents.
        """
        problem = f"commit {commit[:12]} has no file {path}"
        self.run("cat-file", "--filters", f"{commit}:{path}", problem=problem, into=folder / name)


def checked_out(name: str) -> Path:
    """Copies a model at a commit into the cache, and returns the path of the copy.

    Its external data and the configuration files beside it are copied too.
    """
    revision, file = split(name)
    repository = Repository(file)
    commit, path = repository.commit(revision), PurePosixPath(repository.path)
    folder = cache_entry("commits", short_hash([commit, repository.path]))
    if not folder.exists():
        with drafted_folder(folder) as draft:
            repository.copy(commit, path, draft, path.name)
            external = _external_files(draft / path.name)
            for other in external + _config_files(repository, commit, path):
                repository.copy(commit, path.parent / other, draft, other)
    return folder / path.name


def _external_files(model: Path) -> list[str]:
    skeleton = read_skeleton(model)
    locations = map(PurePosixPath, skeleton.external_files() if skeleton else ())
    # Locations outside the model's folder are skipped here, and `open_model` rejects them.
    return [str(each) for each in locations if not each.is_absolute() and ".." not in each.parts]


def _config_files(repository: Repository, commit: str, model: PurePosixPath) -> list[str]:
    entries = repository.words("ls-tree", "-z", "--long", commit, "--", f"{model.parent}/")
    return [
        PurePosixPath(path).name
        for metadata, _, path in (entry.partition("\t") for entry in entries)
        if path.endswith(("config.json", "tokenizer.json"))
        and metadata.split()[1] == "blob"
        and int(metadata.split()[3]) <= _LARGEST_CONFIG_BYTES
    ]


def versions_between(model: str, first: str, last: str) -> dict[str, str]:
    """Returns the model's name at `first` and at each later commit that changed it, oldest first.

    The keys are short hashes. Renames are followed, and a merged branch counts as one commit.
    """
    repository = Repository(user_path(model))
    start, end = repository.commit(first), repository.commit(last)
    if repository.run("rev-list", "--max-count=1", f"{end}..{start}"):
        raise UsageError(f"{first} is not an ancestor of {last}; give the older commit first")
    span = "--first-parent", f"{start}..{end}"
    edits, path = _edits(repository, span)
    paths, current = {}, repository.path
    data_commits = _external_data_commits(repository, span, f"{PREFIX}{end}:{model}")
    for commit in repository.run("rev-list", *span).decode().split():
        if commit in edits or commit in data_commits:
            paths[commit] = edits.get(commit, (current, current))[1]
        current = edits.get(commit, (current, current))[0]
    paths[start] = path
    names = {}
    for commit, old_path in reversed(paths.items()):
        if repository.words("ls-tree", "-z", commit, "--", old_path):
            short = repository.run("rev-parse", "--short", commit).decode().strip()
            spelling = (
                model
                if old_path == repository.path
                else os.path.relpath(repository.root / old_path)
            )
            names[short] = f"{PREFIX}{short}:{spelling}"
    return names


def _edits(repository: Repository, span: tuple[str, str]) -> tuple[dict[str, tuple[str, str]], str]:
    """Returns the file's path before and after each commit that changed it, and its first path."""
    log = "log", "-z", "-m", "--follow", "--no-show-signature", "--name-status", "--format=%H"
    words = iter(repository.words(*log, *span, "--", repository.path))
    edits, path = {}, repository.path
    for commit in words:
        status, before = next(words).strip(), next(words)
        after = next(words) if status[0] in "RC" else before  # a rename or a copy lists two paths
        edits[commit] = before, after
        path = before
    return edits, path


def _external_data_commits(repository: Repository, span: tuple[str, str], newest: str) -> set[str]:
    """Returns the commits that changed the model's external data.

    Such a commit may leave the model's own file unchanged.
    """
    try:
        external = _external_files(checked_out(newest))
    except BenchmarkError:  # the error is reported later, as a failed row of the results
        return set()
    paths = [str(PurePosixPath(repository.path).parent / each) for each in external]
    return set(repository.run("rev-list", *span, "--", *paths).decode().split()) if paths else set()
