"""Fetches ONNX Runtime's CUDA build and NVIDIA's libraries into the cache. Nothing is installed."""

import logging
import re
from contextlib import closing
from importlib.metadata import Distribution
from pathlib import Path

from packaging.version import Version

from ...core.cache import cache_entry
from ...core.errors import BenchmarkError, UsageError
from ...core.files import drafted_folder
from ...core.keys import short_hash
from ...workers.commands import RUNNER
from ...workers.local_process import start_process
from ...workers.worker import Worker
from .releases import CPU_WHEELS, GPU_WHEELS, exact_version, run_pip, unpacked_release

# The oldest wheels declare no NVIDIA dependencies, but need these.
_CUDA_12_PACKAGES = [
    *(f"nvidia-{name}-cu12" for name in ("cuda-nvrtc", "cuda-runtime", "cufft", "curand")),
    "nvidia-cudnn-cu12~=9.0",
]
_log = logging.getLogger(__name__)


def _ask_driver() -> tuple[int, tuple[int, ...]]:
    """Returns the driver's newest major CUDA version, and each GPU's compute capability."""
    with closing(Worker(start_process([str(RUNNER)]))) as worker:
        try:
            reply = worker.ask({"op": "cuda_driver"}, "looking for NVIDIA's driver")
        except BenchmarkError as error:
            raise UsageError(f"--runtime gpu: {error}") from error
    return reply.integer("version") // 1000, reply.integers("capabilities")


def _check_kernels(version: str, capabilities: tuple[int, ...]) -> None:
    """Raises a UsageError if this release has no kernels for any of the GPUs.

    The supported GPUs are known only for 1.32 and later. A kernel also runs on later GPUs of the
    same generation.
    """
    is_known = Version(version) >= Version("1.32")
    has_kernels = (75 <= each < 100 or each // 10 == 12 for each in capabilities)
    if is_known and capabilities and not any(has_kernels):
        raise UsageError(
            f"onnxruntime-gpu {version} has no kernels for this GPU, of compute capability "
            f"{capabilities[0] / 10:.1f}; give another release, such as --runtime gpu:1.23, or the "
            "path of your own build"
        )


def gpu_release(version: str) -> tuple[Path, Path]:
    """Returns the wheel's folder, and the folder of NVIDIA's packages."""
    driver, capabilities = _ask_driver()
    version = exact_version(version, GPU_WHEELS)
    _check_kernels(version, capabilities)
    root = unpacked_release(version, GPU_WHEELS)
    (wheel,) = Distribution.discover(path=[str(root)])
    extras = (each.partition(";") for each in wheel.requires or ())
    needed = [name.strip() for name, _, marker in extras if re.search("['\"](cuda|cudnn)", marker)]
    needed = sorted(needed or _CUDA_12_PACKAGES)
    major = max(map(int, re.findall(r"(?:-cu|runtime~=)(\d+)", " ".join(needed))), default=12)
    if major > driver:
        raise UsageError(
            f"onnxruntime-gpu {wheel.version} needs CUDA {major}, and this driver runs up to CUDA "
            f"{driver}; update the driver, or give an older release, such as --runtime gpu:1.23"
        )
    # Many releases need the same packages, and share them.
    folder = cache_entry("nvidia", short_hash(needed))
    if not folder.exists():
        _log.info("fetching NVIDIA's libraries for CUDA %s, 1 to 2 GB, into %s", major, folder)
        with drafted_folder(folder) as draft:
            arguments = ["install", "--quiet", "--no-user", f"--target={draft}", *needed]
            done = run_pip(arguments, None, CPU_WHEELS)
            if done.returncode:
                cause = (done.stderr.strip().splitlines() or ["pip failed"])[-1]
                raise UsageError(
                    f"cannot fetch NVIDIA's libraries ({cause}); check the network and the disk"
                )
    return root, folder / "nvidia"
