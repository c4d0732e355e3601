"""Finds OpenVINO's C library, and maps our settings to its properties."""

import re
from collections.abc import Callable

from ...core.case import Settings
from ...core.errors import BenchmarkError, UsageError
from ...models.source import Source
from ...workers.process import WorkerError
from ...workers.protocol import Fields, Message, pairs
from ...workers.trace import Run
from ...workers.worker import Session, Worker
from ..wheel_loader import WheelLoader
from .profile import runs_of

_OLDEST = (2025, 4)
_THREADS, _PRECISION = "INFERENCE_NUM_THREADS", "INFERENCE_PRECISION_HINT"
# Left alone, OpenVINO computes in bf16 or f16 where the CPU has them, and quantises a language
# model's activations and cache.
_PRECISION_OF_THE_FILE = {
    _PRECISION: "f32",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
    "KV_CACHE_PRECISION": "f32",
}
_REPORTED = (
    *_PRECISION_OF_THE_FILE, "PERFORMANCE_HINT", "NUM_STREAMS", "ENABLE_CPU_PINNING",
    "ENABLE_HYPER_THREADING",
)  # fmt: skip
_SOURCE_LOCATION = re.compile(r"(Exception from|Check '.*' failed at) \S+:\d+:")


class OpenVinoWorker(Worker):
    def refusal(self, reply: Message) -> WorkerError:
        error = super().refusal(reply)
        text = _SOURCE_LOCATION.sub("", reply.text("error")).partition("To facilitate the")[0]
        return WorkerError(" ".join(text.split()).rstrip(". "), error.code)


class OpenVinoLoader(WheelLoader):
    worker_class = OpenVinoWorker
    package_name, default_version = "openvino", "2026.5.1"
    supported_text = "{}.{} or newer".format(*_OLDEST)
    library_patterns = (
        "openvino/libs/libopenvino_c.so*",
        "openvino/libs/libopenvino_c.*dylib",
        "openvino/libs/openvino_c.dll",
    )

    def is_supported(self, release: tuple[int, ...]) -> bool:
        return release >= _OLDEST

    def check(self, settings: Settings) -> None:
        if _THREADS in settings.config:
            raise UsageError(f"--config {_THREADS} is set by --threads; give that instead")
        super().check(settings)

    def open_fields(self, source: Source, settings: Settings, extra: Fields) -> Fields:
        threads = self.threads_for(settings)
        config = {_THREADS: str(threads), **_PRECISION_OF_THE_FILE}
        if threads > self.target.environment.physical_cores:
            config["ENABLE_HYPER_THREADING"] = "YES"
        if "profile" in extra:
            config["PERF_COUNT"] = "YES"
        skeleton = source.file.skeleton
        return {
            "config": pairs(config | settings.config),
            "report": list(dict.fromkeys((*_REPORTED, *settings.config))),
            "output_name": [port.name for port in skeleton.outputs()] if skeleton else [],
        }

    def open(
        self,
        worker: Worker,
        source: Source,
        settings: Settings,
        extra: Fields | None = None,
        captures: bool = False,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> Session:
        session = super().open(worker, source, settings, extra, captures, meanwhile)
        asked = (_PRECISION_OF_THE_FILE | settings.config)[_PRECISION]
        if (used := session.used.get(_PRECISION)) != asked.lower():
            raise BenchmarkError(
                f"OpenVINO computes in {used} on this CPU, and not in {asked}; give --config "
                f"{_PRECISION}={used}"
            )
        return session

    def profiled_runs(self, worker: Worker) -> list[Run]:
        return runs_of(worker.ask({"op": "end_profile"}, "reading the profile").messages("reading"))
