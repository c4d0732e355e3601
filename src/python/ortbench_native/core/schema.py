"""The one list of options. Flags, checks, the Python API and CSV columns all come from it.

It imports nothing heavy, so that `--help` is quick.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from . import values as v


class Kind(NamedTuple):
    """The type of an option's value: how it is written, and what the Python API accepts for it."""

    metavar: str
    parse: Callable[[str], Any]
    type: Any
    limits: dict[str, Any] = {}  # noqa: RUF012  (the arguments of msgspec's Meta; never changed)
    words: tuple[str, ...] = ()  # the words that are accepted in addition to values of `type`
    hint: str = ""  # appended to the error message for a wrong value


class Option(NamedTuple):
    name: str
    kind: Kind
    help: str
    sweeps: bool = False  # it takes a list, and each value gives a case
    repeats: bool = False  # it takes a list, which every case gets whole
    key: str = ""  # the placeholder for KEY, if the option is written KEY=VALUE
    field: str = ""  # the field in the case's record, if its name is not the option's
    config: Callable[[Any], dict[str, str]] | None = None  # the session config entries it sets
    short: str = ""  # a further flag of one letter

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")


def whole(least: int, most: int = 1 << 62) -> Kind:
    return Kind("N", v.count if least else v.whole, int, {"ge": least, "le": most})


def seconds(most: float) -> Kind:
    return Kind("SECONDS", v.seconds, float, {"gt": 0, "le": most})


def text(metavar: str, **limits: object) -> Kind:
    return Kind(metavar, str, str, limits)


def choice(*words: str) -> Kind:
    return Kind("|".join(words), v.one_of(*words), Literal[words])


OPTIMIZATION_LEVELS = {
    "none": "ORT_DISABLE_ALL",
    **{level: f"ORT_ENABLE_{level.upper()}" for level in ("basic", "extended", "all")},
}
SWITCH = Kind("", bool, bool)  # a flag with no value
ON_OFF = Kind("on|off", v.switch, bool)
SHARE = Kind("PERCENT", v.share, float, {"ge": 0, "lt": 1}, hint="write 0.01 for 1%")
BOUND = Kind("p99=20ms", str, str)
OUTPUT_FILE = Kind("FILE", str, str)
CHANGES = Kind("'FLAGS'", str, Any)  # the options of a further side: flags, or a dict in Python
_THREADS = whole(0, 4096)._replace(parse=v.threads)
_TOLERANCE = Kind("X", v.non_negative, float, {"ge": 0})
_RATE = Kind("QPS", v.rate, float, {"ge": 0.01, "le": 1e7}, words=("max",))
_ARENA = Kind("on|off|shrink", v.arena, bool, words=("shrink",))
_PAUSE = Kind("SECONDS", v.pause, float, {"ge": 0, "le": 10})
_SHAPE = Kind("1x3x224x224", v.shape, tuple, whole(0).limits)
_CORES = Kind("LIST", v.cores, int | Literal["big", "little"])


def _spinning(spins: bool) -> dict[str, str]:
    return {f"session.{pool}_op.allow_spinning": str(int(spins)) for pool in ("intra", "inter")}


def _denormals(treatment: str) -> dict[str, str]:
    return {"session.set_denormal_as_zero": "1"} if treatment == "flush" else {}


def _prepacking(is_on: bool) -> dict[str, str]:
    return {} if is_on else {"session.disable_prepacking": "1"}


def _affinity(groups: str) -> dict[str, str]:
    return {"session.intra_op_thread_affinities": groups} if groups else {}


# fmt: off
INPUTS = (  # the fields of a Workload
    Option("batch", whole(1), "size of the batch axis (default 1)", sweeps=True),
    Option("dim", whole(0), "size of a dynamic dimension", sweeps=True, key="NAME", field="dims"),
    Option("shape", _SHAPE, "whole shape of an input", sweeps=True, key="INPUT", field="shapes"),
    Option("input", text("VALUES"),
           "a range (0..9), a constant, a list ([1,2]), an .npy or .pb file, or 'none'",
           key="INPUT", field="overrides"),
    Option("data", text("PATH"),
           "a recording, tensors, a table, lines of text, images or sound"),
    Option("columns", text("A,B,C..F", min_length=1),
           "for a table: the columns to feed, in the model's order"),
    Option("header", choice("yes", "no"), "for a CSV table: whether its first row has the names"),
    Option("tokenizer", text("PATH", min_length=1),
           "for text: a tokenizer.json or hf:OWNER/REPO (default: the one beside the model)"),
    Option("image_size", _SHAPE._replace(metavar="HEIGHTxWIDTH", limits=whole(1, 1 << 15).limits),
           "for images: the size to give them"),
    Option("image_layout", choice("nchw", "nhwc", "nchw-bgr", "nhwc-bgr"),
           "for images: where the channels are, and in which order"),
    Option("image_scale", choice("0..1", "0..255", "centred", "imagenet"),
           "for images: the range of the values; centred is -1..1"),
    Option("sample_rate", whole(1, 10**6), "for sound: samples per second (default 16000)"),
    Option("replace", text("NEW", min_length=1), "in a recording, use this model in place of that",
           key="OLD", field="replacements"),
    Option("random_inputs", SWITCH, "use random inputs even where data lies beside the model",
           field="generate"),
    Option("phase", choice("decode", "prefill"), "which call of a decoder (default decode)",
           sweeps=True),
    Option("feedback", text("INPUT"), "feed this output back as that input of the next call",
           key="OUTPUT"),
    Option("no_feedback", SWITCH, "start every run of a streaming model from the same state"),
    Option("chunk", seconds(1e6), "the real time that one run stands for, such as 32ms"),
    Option("seed", whole(0), "seed of the generated inputs (default 0)"),
    Option("rtol", _TOLERANCE, "relative tolerance for outputs (default 1e-3)"),
    Option("atol", _TOLERANCE, "absolute tolerance for outputs (default 1e-7)"),
)
SESSION = (  # the fields of Settings
    Option("runtime", text("VERSION|PATH", min_length=1),
           "the engine's release, or gpu[:VERSION] for ONNX Runtime's CUDA build (default: "
           "installed)",
           sweeps=True),
    Option("provider", text("NAME|LIBRARY", min_length=1),
           "execution provider, as 'ortbench providers' lists them (default cpu)", sweeps=True),
    Option("tensors", choice("copied", "pinned", "resident"),
           "on a device: copy inputs and outputs in each run (default), copy them through pinned "
           "memory, or keep them there", sweeps=True),
    Option("graph", ON_OFF, "capture the GPU's work once, and replay it in each run", sweeps=True),
    Option("flush_l2", ON_OFF, "on CUDA: empty the L2 cache before each run (default off)",
           sweeps=True),
    Option("engine", Kind("NAME", str.lower, str), "who calls the model", sweeps=True),
    Option("threads", _THREADS, "intra-op threads, or 'default' for ONNX Runtime's choice",
           sweeps=True),
    Option("inter_threads", _THREADS, "inter-op threads, in parallel mode", sweeps=True),
    Option("execution_mode", choice("sequential", "parallel"),
           "how nodes run (default sequential)", sweeps=True),
    Option("optimization", choice(*OPTIMIZATION_LEVELS), "graph optimisation (default all)",
           sweeps=True),
    Option("arena", _ARENA,
           "the CPU memory arena (default on); shrink frees its unused parts after each run",
           sweeps=True),
    Option("memory_pattern", ON_OFF, "memory pattern planning (default on)", sweeps=True),
    Option("prepacking", ON_OFF, "rearrange weights for speed while loading (default on)",
           sweeps=True, config=_prepacking),
    Option("spinning", ON_OFF, "idle threads spin (default: ONNX Runtime's choice)", sweeps=True,
           config=_spinning),
    Option("pool", choice("own", "shared"),
           "each session has its own thread pool (default), or all share one", sweeps=True),
    Option("denormals", choice("keep", "flush"),
           "flush treats denormal floats as zero (default keep)", sweeps=True, config=_denormals),
    Option("streams", whole(1, 1024), "callers that share the session (default 1)", sweeps=True),
    Option("rate", _RATE, "Poisson arrivals per second, or max; latency includes queueing",
           sweeps=True),
    Option("pause", _PAUSE, "stay idle before each sample, such as 200ms (default 0)", sweeps=True),
    Option("file_cache", choice("warm", "cold"),
           "cold evicts the model's files from the cache before each load (default warm)",
           sweeps=True),
    Option("cores", _CORES, "confine the process to cores: 0,2 or 0-3, big or little"),
    Option("affinity", text("GROUPS"),
           "ONNX Runtime's affinity for each pool thread, such as '2;3-4' (counted from 1)",
           config=_affinity),
    Option("config", text("VALUE"), "any session config entry, or another engine's property",
           key="KEY"),
    Option("run_config", text("VALUE"), "any config entry of a run", key="KEY"),
    Option("free_dim", whole(1), "fix a dynamic dimension before the graph is optimised",
           key="NAME", field="free_dims"),
    Option("free_denotation", whole(1), "the same for every dimension with this denotation",
           key="DENOTATION", field="free_denotations"),
    Option("provider_option", text("VALUE"),
           "an option of the provider, or of the one that is named", key="[PROVIDER:]KEY",
           field="provider_options"),
    Option("custom_ops", text("LIBRARY"), "a library of custom operators", repeats=True),
)
MEASURING = (  # the fields of a Plan
    Option("runs", whole(1), "timed runs of a case, over all its processes"),
    Option("duration", seconds(1e9), "timed seconds for a case"),
    Option("warmup", whole(0), "warm-up runs in each process (default: until steady)"),
    Option("processes", whole(1, 1000), "fresh processes for a case"),
    Option("refill", SWITCH, "write new inputs before each run, outside the sample"),
    Option("timeout", seconds(1e6), "longest wait for a load or a run (default 300)"),
    Option("cooldown", seconds(1e5), "stay idle for this long between cases"),
)
TARGET = (
    Option("on", text("PLACE"), "measure on another machine"),
    Option("abi", text("ABI"), "the device's, such as linux-aarch64 (default: detected)"),
    Option("runner", text("FILE"), "a runner from 'ortbench build-runner' (default: ours)"),
    Option("device_folder", text("FOLDER", pattern=r"^[^\n\0]+\Z"),
           "where our folder goes on the device"),
)
GENERATION = (  # only `generate` takes these
    Option("prompt", whole(1), "tokens of the prompt (default 128)", sweeps=True),
    Option("tokens", whole(1), "tokens to generate (default 32)", sweeps=True),
    Option("depth", whole(0), "tokens that are in the cache before the prompt (default 0)",
           sweeps=True),
    Option("cache", choice("shared", "growing"),
           "one buffer for the cache, or a new one in each step (default: the model's own way)",
           sweeps=True),
    Option("text", text("TEXT"), "the prompt itself, through the model's tokenizer.json"),
)
LABEL = Option("label", text("TEXT", min_length=1, max_length=200),
               "a name for this result in a trend, such as a version")
# fmt: on
OPTIONS = {option.name: option for option in (*INPUTS, *SESSION, *MEASURING, *TARGET, LABEL)}
SWEPT_SETTINGS = tuple(option.name for option in SESSION if option.sweeps)
CHANGEABLE = (  # the options that a further side of a comparison may override
    *(OPTIONS[name] for name in ("batch", "dim", "shape", "phase", "replace")),
    *SESSION,
)


class Section(NamedTuple):
    """Options that a command's help shows together."""

    title: str
    options: Sequence[Option]

    def without(self, *names: str) -> "Section":
        return Section(self.title, [each for each in self.options if each.name not in names])


def only(title: str, *names: str) -> Section:
    return Section(title, [option for option in OPTIONS.values() if option.name in names])


def every_section(without: Sequence[str] = ()) -> list[Section]:
    """Returns the help sections for inputs, swept and fixed settings, measuring and the target."""
    sections = (
        Section("inputs (a comma list of sizes sweeps)", INPUTS),
        Section("session (a comma list sweeps)", [each for each in SESSION if each.sweeps]),
        Section("session (the same for every case)", [each for each in SESSION if not each.sweeps]),
        Section("measuring", MEASURING),
        Section("measuring elsewhere", TARGET),
    )
    return [section.without(*without) for section in sections]
