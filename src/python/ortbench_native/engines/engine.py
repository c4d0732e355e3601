"""An engine's description and capabilities, which can be read without loading its libraries."""

from typing import TYPE_CHECKING, NamedTuple

from ..core.errors import UsageError
from ..core.schema import SESSION

if TYPE_CHECKING:  # --help lists the engines, and is quicker without msgspec
    from ..core.case import Settings

ONNX_SUFFIXES = (".onnx", ".ort")
# Every engine supports these.
COMMON_SETTINGS = frozenset({"engine", "threads", "cores", "pause", "file_cache"})


class Engine(NamedTuple):
    name: str  # as it appears in --engine and in results
    title: str
    library: str  # the name of the library that runs the model
    loader: str  # its subclass of Loader, as MODULE:CLASS
    suffixes: tuple[str, ...] = ONNX_SUFFIXES  # of the files that it reads
    side_suffixes: tuple[str, ...] = ()  # of files beside a model, and named like it, that it reads
    model_class: str = ""  # the full name of a class whose objects its loader can save as files
    reads_pretrained: bool = False  # runs a Hugging Face model in its published form
    settings: frozenset[str] = frozenset()  # the fields that it supports beyond COMMON_SETTINGS
    loop: str = "Python"  # the language of the loop that times it
    code: str = ""  # how an application gets `{threads}` threads from it, in Python or JavaScript
    has_profiler: bool = False
    compiles_while_running: bool = False  # so it warms up slowly, and its memory rises meanwhile
    runs_any_program: bool = False  # it also generates and replays, and its worker can be forked
    has_native_worker: bool = False  # a C++ worker can hold fixed GPU buffers and monitor the GPU
    reuses_outputs: bool = False  # can keep outputs allocated from run to run
    counts_all_threads: bool = False  # on the CPU, it reports every thread that it starts
    binary: str = ""  # a name for the build of the library that it uses, if there are several
    other_binary: str | None = None  # an engine that uses the other build

    def supports(self, field: str) -> bool:
        return field in COMMON_SETTINGS or field in self.settings

    def check(self, settings: "Settings") -> None:
        """Raises a UsageError if a setting that this engine does not support has been changed."""
        defaults = type(settings)()
        for option in SESSION:
            field = option.field or option.name
            if not self.supports(field) and getattr(settings, field) != getattr(defaults, field):
                raise UsageError(
                    f"the {self.name} engine has no {option.flag}; leave it out, or give it only "
                    f"to a side with --engine {defaults.engine}"
                )
