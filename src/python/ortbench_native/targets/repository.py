"""The state of the git repository in which a command was given."""

import subprocess
from contextlib import suppress

_PATIENCE_S = 2  # a huge repository must not hold a benchmark up


def _git(*words: str) -> str | None:
    """Returns None outside a repository, and where git is missing or too slow."""
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "--no-optional-locks", *words]
        done = subprocess.run(command, capture_output=True, timeout=_PATIENCE_S, check=True)
        return done.stdout.decode(errors="replace").strip()
    return None


def current_commit() -> str | None:
    return _git("rev-parse", "--verify", "--quiet", "HEAD") or None


def has_uncommitted_changes() -> bool | None:
    """Returns None where git does not say."""
    changes = _git("status", "--porcelain", "--untracked-files=no")
    return None if changes is None else bool(changes)
