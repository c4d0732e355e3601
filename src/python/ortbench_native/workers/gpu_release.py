"""Fetches ONNX Runtime's CUDA build and NVIDIA's libraries into the cache. Nothing is installed."""

import logging
import re
from contextlib import closing
from importlib.metadata import Distribution
from pathlib import Path

from ..core.errors import BenchmarkError, UsageError
from ..core.files import cache_folder, drafted_folder
from ..core.keys import short_hash
from .commands import RUNNER
from .local_process import start_process
from .releases import CPU_WHEELS, GPU_WHEELS, run_pip, unpacked_release
from .worker import Worker

# The oldest wheels name no NVIDIA package, and need these.
_FOR_CUDA_12 = [
    *(f"nvidia-{name}-cu12" for name in ("cuda-nvrtc", "cuda-runtime", "cufft", "curand")),
    "nvidia-cudnn-cu12~=9.0",
]
_log = logging.getLogger(__name__)


def driver_cuda_major() -> int:
    with closing(Worker(start_process([str(RUNNER)]))) as worker:
        try:
            reply = worker.ask({"op": "cuda_driver"}, "looking for NVIDIA's driver")
        except BenchmarkError as error:
            raise UsageError(f"--runtime gpu: {error}") from error
    return reply.integer("version") // 1000


def gpu_release(version: str) -> tuple[Path, Path]:
    """Returns the wheel's folder, and the folder of NVIDIA's packages."""
    driver = driver_cuda_major()
    root = unpacked_release(version, GPU_WHEELS)
    (wheel,) = Distribution.discover(path=[str(root)])
    extras = (each.partition(";") for each in wheel.requires or ())
    needed = [name.strip() for name, _, marker in extras if re.search("['\"](cuda|cudnn)", marker)]
    needed = sorted(needed or _FOR_CUDA_12)
    major = max(map(int, re.findall(r"(?:-cu|runtime~=)(\d+)", " ".join(needed))), default=12)
    if major > driver:
        raise UsageError(
            f"onnxruntime-gpu {wheel.version} needs CUDA {major}, and this driver runs up to CUDA "
            f"{driver}; update the driver, or give an older release, such as --runtime gpu:1.23"
        )
    # Many releases need the same packages, and share them.
    folder = cache_folder("nvidia") / short_hash(needed)
    if not folder.exists():
        _log.info("fetching NVIDIA's libraries for CUDA %s, 1 to 2 GB, into %s", major, folder)
        with drafted_folder(folder) as draft:
            done = run_pip(["install", "--quiet", f"--target={draft}", *needed], None, CPU_WHEELS)
            if done.returncode:
                cause = (done.stderr.strip().splitlines() or ["pip failed"])[-1]
                raise UsageError(
                    f"cannot fetch NVIDIA's libraries ({cause}); check the network and the disk"
                )
    return root, folder / "nvidia"
