"""An engine's description and capabilities, which can be read without loading its libraries."""

from typing import NamedTuple

from ..core.case import Settings
from ..core.errors import UsageError
from ..core.schema import SESSION

ONNX_SUFFIXES = (".onnx", ".ort")
# Every engine supports these.
COMMON_SETTINGS = frozenset({"engine", "threads", "cores", "pause", "file_cache"})


class Engine(NamedTuple):
    name: str  # as it appears in --engine and in results
    title: str
    library: str  # the name of the library that runs the model
    loader: str  # its subclass of Loader, as MODULE:CLASS
    suffixes: tuple[str, ...] = ONNX_SUFFIXES  # of the files that it reads
    reads_pretrained: bool = False  # runs a Hugging Face model in its published form
    settings: frozenset[str] = frozenset()  # the fields that it supports beyond COMMON_SETTINGS
    has_native_loop: bool = False  # only the C++ loop generates, replays and runs on a device
    has_native_worker: bool = False  # a C++ worker can hold fixed GPU buffers and monitor the GPU
    reuses_outputs: bool = False  # can keep outputs allocated from run to run
    counts_all_threads: bool = False  # on the CPU, it reports every thread that it starts
    binary: str = ""  # a name for the build of the library that it uses, if there are several
    other_binary: str | None = None  # an engine that uses the other build

    def check(self, settings: Settings) -> None:
        """Raises a UsageError if a setting that this engine does not support has been changed."""
        defaults = Settings()
        for option in SESSION:
            field = option.field or option.name
            is_supported = field in COMMON_SETTINGS or field in self.settings
            if not is_supported and getattr(settings, field) != getattr(defaults, field):
                raise UsageError(
                    f"the {self.name} engine has no {option.flag}; leave it out, or use "
                    f"--engine {defaults.engine}"
                )
