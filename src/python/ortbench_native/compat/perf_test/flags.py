"""The flags of onnxruntime_perf_test, in the spellings of both Abseil and getopt."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...core.errors import UsageError

SEE_HELP = "see 'ortbench perf-test --help'"
_NUMBER = "N"
_TRUE, _FALSE = ("1", "t", "true", "y", "yes"), ("0", "f", "false", "n", "no")


class Flag(NamedTuple):
    name: str
    value: str  # how its value is written; empty for a switch
    effect: str

    @property
    def spelling(self) -> str:
        return f"{spelled(self.name)} {self.value}".strip()


def spelled(name: str) -> str:
    return ("-" if len(name) == 1 else "--") + name


# fmt: off
GROUPS = {
    "Running": [
        Flag("m", "duration|times", "What ends the run (default duration)"),
        Flag("r", "N", "Measured runs (default 1000). Selects times"),
        Flag("t", "N", "Seconds to measure (default 600). Selects duration, over -r and -m"),
        Flag("c", "N", "Simultaneous runs on the one session (default 1)"),
        Flag("s", "", "Print the least, the greatest and percentiles. On without a result file"),
        Flag("v", "", "Print a line for each run, and ONNX Runtime's verbose log"),
        Flag("n", "", "Only create the session, and print how long that took"),
        Flag("hold_ms_after_session_creation", "N", "With -n: print SESSION_READY, then wait"),
        Flag("I", "", "Generate the inputs: zeros, with 1 for each free dimension"),
        Flag("S", "N", "With -I: a seed for random float32, int8 and uint8 (default -1, zeros)"),
        Flag("data_shape", '"a:[1,8][1,16]"', "Run several shapes in turn, and report each"),
        Flag("help", "", "Print the flags. So does -h"),
    ],
    "Session": [
        Flag("runtime", "VERSION|PATH", "Ours: the ONNX Runtime to use (default installed)"),
        Flag("x", "N", "Intra-op threads (default 0, ONNX Runtime's choice)"),
        Flag("y", "N", "With -P: inter-op threads"),
        Flag("P", "", "Run nodes in parallel, without the memory pattern"),
        Flag("o", "N", "Optimisation: 0 none, 1 basic, 2 extended, 3 layout, 99 all (default)"),
        Flag("A", "", "No CPU arena"),
        Flag("M", "", "No memory pattern"),
        Flag("f", "NAME:N", "Fix free dimensions by name. Takes a list, and repeats"),
        Flag("F", "DENOTATION:N", "The same, by denotation"),
        Flag("C", '"KEY|VALUE ..."', "Session config entries. A flag for the same key wins"),
        Flag("T", '"1,2;3-4"', "Processors for each intra-op thread after the first, from 1"),
        Flag("D", "", "Intra-op threads never spin"),
        Flag("Z", "", "Threads do not spin between runs"),
        Flag("spin_duration_us", "N", "How long an intra-op thread spins"),
        Flag("spin_backoff_max", "N", "The longest pause of a spinning thread, from 1 to 64"),
        Flag("z", "", "Treat denormal floats as zero"),
        Flag("p", "PREFIX", "Write ONNX Runtime's profile of the whole session"),
        Flag("u", "FILE", "Save the optimised model"),
        Flag("opt_data", "NAME", "With -u: save the weights in this file beside it"),
        Flag("opt_weight_min_size", "N", "With --opt_data: the fewest bytes of a weight there"),
        Flag("opt_save_prepacks", "", "With --opt_data: save the packed weights too"),
        Flag("shrink_arena_between_runs", '"cpu:0;gpu:0"', "Shrink these arenas in each run"),
        Flag("l", "", "Read the model into memory, and create the session from that"),
        Flag("R", "LIBRARY", "Register a library of custom operators"),
        Flag("X", "", "Enable onnxruntime-extensions, in a runtime that was built with them"),
        Flag("enable_telemetry", "", "Refused: telemetry is always off"),
        Flag("telemetry_smoke_sessions", "N", "Refused, likewise"),
    ],
    "Providers": [
        Flag("e", "NAME", "The provider, built in or an installed plugin (default cpu)"),
        Flag("i", '"KEY|VALUE ..."', "Its options. NNAPI takes bare words"),
        Flag("d", "N", "cuDNN's search for convolutions: 0 exhaustive, 1 heuristic, 2 default"),
        Flag("q", "", "CUDA copies on a stream of their own"),
        Flag("g", "", "Keep the tensors on the device, and print the submission time too"),
        Flag("enable_cuda_mempool", '"THRESHOLD;KEEP"', "Use CUDA's memory pool, in bytes"),
        Flag("plugin_ep_libs", '"NAME|LIBRARY ..."', "Plugins to register (default: installed)"),
        Flag("plugin_eps", '"A;B"', "Plugin providers to use, by their full names"),
        Flag("plugin_ep_options", '"KEY|VALUE ...;..."', "A list of options for each of those"),
        Flag("list_ep_devices", "", "List the devices, and exit"),
        Flag("select_ep_devices", '"0;2"', "Choose devices by their listed ids"),
        Flag("filter_ep_devices", '"KEY|VALUE ..."', "Choose devices that match any pair"),
        Flag("plugin_ep_force_cpu_allocator", "", "Keep the tensors in host memory, over -g"),
        Flag("compile_ep_context", "", "Compile to an EP-context model, and run that"),
        Flag("compile_model_path", "FILE", "Where it goes (default model_ctx.onnx)"),
        Flag("compile_binary_embed", "", "Embed the compiled code in it"),
        Flag("compile_only", "", "Stop after compiling"),
    ],
}
# fmt: on
FLAGS = {flag.name: flag for flags in GROUPS.values() for flag in flags} | {"h": Flag("h", "", "")}


class ParseError(UsageError):
    """A parse error, for which onnxruntime_perf_test exits with a distinct status."""


def rejected(name: str, problem: str) -> UsageError:
    return UsageError(f"{spelled(name)} {problem}; {SEE_HELP}")


class ParsedFlags(NamedTuple):
    values: dict[str, list[str]]  # for each flag that is set, its values in command-line order
    positionals: list[str]

    def has(self, name: str) -> bool:
        return name in self.values

    def text(self, name: str, default: str = "") -> str:
        return self.values.get(name, [default])[-1]

    def number(self, name: str, default: int, least: int = 0, greatest: int = 1 << 62) -> int:
        if name in self.values and not least <= int(self.text(name)) <= greatest:
            limit = f"at least {least}" if int(self.text(name)) < least else f"at most {greatest}"
            raise rejected(name, f"needs {limit}, not {self.text(name)}")
        return int(self.text(name, str(default)))

    def pairs(self, name: str, text: str | None = None) -> dict[str, str]:
        found = self.pair_list(name, text)
        if len(dict(found)) < len(found):
            raise rejected(name, "gives a key twice")
        return dict(found)

    def pair_list(self, name: str, text: str | None = None) -> list[tuple[str, str]]:
        items = [
            item.partition("|") for item in (self.text(name) if text is None else text).split()
        ]
        for key, bar, _ in items:
            if not key or not bar:
                raise rejected(name, f"needs KEY|VALUE, not '{key}{bar}'")
        return [(key, value) for key, _, value in items]


def parse(words: Sequence[str]) -> ParsedFlags:
    given, rest = ParsedFlags({}, []), iter(words)
    for word in rest:
        if word == "--":
            given.positionals.extend(rest)
        elif not word.startswith("-") or word == "-":
            given.positionals.append(word)
        else:
            for flag, value in _flags_in(word):
                if flag.value and value is None:
                    value = next(rest, None)
                _store(given, flag, value)
    return given


def _flags_in(word: str) -> Iterator[tuple[Flag, str | None]]:
    body = word.removeprefix("-").removeprefix("-")
    name, sign, value = body.partition("=")
    if name in FLAGS:
        yield FLAGS[name], value if sign else None
        return
    if not sign and name[:2] == "no" and name[2:] in FLAGS and not FLAGS[name[2:]].value:
        yield FLAGS[name[2:]], "false"
        return
    # getopt's forms: switches may be combined (-Is), and a value may follow its letter (-r100).
    is_long = word.startswith("--") or re.fullmatch(r"[a-z]{3,}(_[a-z]+)+", name)
    for position, letter in enumerate(body, 1):
        if is_long or letter not in FLAGS:
            raise ParseError(f"there is no flag {word.partition('=')[0]}; {SEE_HELP}")
        if FLAGS[letter].value:
            yield FLAGS[letter], body[position:] or None
            return
        yield FLAGS[letter], None


def _store(given: ParsedFlags, flag: Flag, value: str | None) -> None:
    name = spelled(flag.name)
    if not flag.value:
        value = "1" if value is None else value.lower()
        if value not in _TRUE + _FALSE:
            raise ParseError(f"{name} takes true or false, not '{value}'; {SEE_HELP}")
        value = "1" if value in _TRUE else ""
    elif value is None:
        raise ParseError(f"{name} needs a value ({flag.value}); {SEE_HELP}")
    elif flag.value == _NUMBER and not re.fullmatch(r"\s*[+-]?[0-9]{1,19}\s*", value):
        raise ParseError(f"{name} needs a whole number, not '{value}'; {SEE_HELP}")
    # An empty value unsets the flag, except for -f and -F, which accumulate. The empty string is
    # the original tool's default, and scripts pass it for an unset variable.
    if value:
        given.values.setdefault(flag.name, []).append(value)
    elif flag.name not in ("f", "F"):
        given.values.pop(flag.name, None)


def help_text() -> str:
    lines = ["usage: ortbench perf-test [options] model_path [result_file]"]
    for title, flags in GROUPS.items():
        lines += ["", f"{title}:"]
        for flag in flags:
            effect = textwrap.wrap(flag.effect, 54)
            if len(flag.spelling) < 23:
                lines.append(f"  {flag.spelling:<24}{effect.pop(0)}")
            else:
                lines.append(f"  {flag.spelling}")
            lines += [" " * 26 + line for line in effect]
    return "\n".join(lines)
