"""Stand-ins for NVIDIA's libraries, and an ONNX Runtime that offers CUDA on top of them."""

import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

from ortbench_native.engines.onnxruntime.runtimes import find_runtime
from support import ROOT, need

LIBRARIES = {"cuda": "libcuda.so.1", "nvml": "libnvidia-ml.so.1", "runtime": "libonnxruntime.so"}


@pytest.fixture(scope="session")
def nvidia_headers():
    spec = find_spec("nvidia")
    roots = map(Path, spec.submodule_search_locations if spec else ())
    found = [header for root in roots for header in root.glob("*/include/[cn][uv][dm][al].h")]
    need(len(found) >= 2, "NVIDIA's headers are not installed; they come with the test extra")
    return [f"-isystem{header.parent}" for header in found]


@pytest.fixture(scope="session")
def stand_ins(nvidia_headers, official_headers, tmp_path_factory):
    folder, flags = tmp_path_factory.mktemp("stand-ins"), [*nvidia_headers, f"-I{official_headers}"]
    for name, library in LIBRARIES.items():
        source = ROOT / f"tests/cpp/stand_ins/{name}.cpp"
        building = "-std=c++17", "-shared", "-fPIC", f"-Wl,-soname,{library}"
        subprocess.run(["c++", *building, *flags, source, "-o", folder / library], check=True)
    return folder


class StandIn:
    def __init__(self, folder, log, monkeypatch):
        self.runtime, self._log, self._monkeypatch = folder / LIBRARIES["runtime"], log, monkeypatch
        self.flags = "--runtime", self.runtime, "--provider", "cuda"
        monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
        self.script(runtime=find_runtime("installed").library, log=log)

    def script(self, **answers):
        for name, value in answers.items():
            self._monkeypatch.setenv(f"STAND_IN_{name.upper()}", str(value))

    @property
    def log(self):
        return self._log.read_text().splitlines()


@pytest.fixture
def gpu(stand_ins, tmp_path, monkeypatch):
    return StandIn(stand_ins, tmp_path / "stand-in.log", monkeypatch)
