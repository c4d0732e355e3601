"""Reads the state of the git repository that contains the working directory."""

import subprocess
from contextlib import suppress

_PATIENCE_S = 2  # git's timeout, so that a huge repository does not delay a benchmark


def _git(*arguments: str) -> str | None:
    """Returns git's output, or None outside a repository and if git is missing or too slow."""
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "--no-optional-locks", *arguments]
        done = subprocess.run(command, capture_output=True, timeout=_PATIENCE_S, check=True)
        return done.stdout.decode(errors="replace").strip()
    return None


def current_commit() -> str | None:
    return _git("rev-parse", "--verify", "--quiet", "HEAD") or None


def has_uncommitted_changes() -> bool | None:
    """Returns whether tracked files have changed, or None if git gives no answer."""
    changes = _git("status", "--porcelain", "--untracked-files=no")
    return None if changes is None else bool(changes)
