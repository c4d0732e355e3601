"""Stand in for onnxruntime_perf_test, with its flags, output and exit statuses."""

import sys
from collections.abc import Sequence

from ...core.errors import BenchmarkError
from .flags import ParseError, help_text, parse

_PARSER_EXIT, _FAILURE = 1, 255


def main(words: Sequence[str]) -> int:
    try:
        given = parse(words)
        if given.has("help") or given.has("h"):
            print(help_text())
            return _PARSER_EXIT
        from .command import execute

        return 0 if execute(given) else _FAILURE
    except BenchmarkError as error:
        print(f"error: {error}", file=sys.stderr)
        return _PARSER_EXIT if isinstance(error, ParseError) else _FAILURE
    except BrokenPipeError:
        raise
    except OSError as error:
        print(f"error: {error}; check space and permissions", file=sys.stderr)
        return _FAILURE
