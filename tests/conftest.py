# ruff: noqa: E402
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.pop("COLUMNS", None)  # readline sets it, and tables would be fitted to it

import pytest
from hypothesis import settings

# Or a helper's failed assertion would not show its values.
pytest.register_assert_rewrite("browsers", "hard_cases", "labs", "links", "manual", "support")

import ortbench_native
from browsers import chromium, find_chromium
from gpus import gpu, nvidia_headers, stand_ins  # noqa: F401
from labs import board, phone, phone_lab, ssh_lab, three_models  # noqa: F401
from ortbench_native.__main__ import main
from ortbench_native.core.cache import cache_folder
from ortbench_native.engines.onnxruntime.providers import plan_for
from ortbench_native.engines.onnxruntime.runtimes import find_runtime
from ortbench_native.models.discovery import open_model
from ortbench_native.studies import STUDIES
from scripted import Machine
from support import ROOT, Ran, need
from tiny_models import DENSE, ENDLESS, build, floats

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

WITH_DETAILS = {*STUDIES, "inspect", "report", "transformers"}
SLOW_FIXTURES = {"browser", "phone_lab", "sanitized", "shelf", "ssh_lab", "windows"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("network") or SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    os.environ["ORTBENCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def no_speed_history(cache):
    """Another test's reference times, real or scripted, could make this one's a slow spell."""
    shutil.rmtree(cache_folder("speeds"))


@pytest.fixture
def cli(capsys, request):
    def call(*arguments):
        capsys.readouterr()
        if request.node.get_closest_marker("details") and arguments[0] in WITH_DETAILS:
            arguments = (*arguments, "--details")
        status = main([str(argument) for argument in arguments])
        return Ran(status, *capsys.readouterr())

    return call


@pytest.fixture
def model(tmp_path):
    """Saves a graph in ONNX's text syntax, in a folder of its own."""
    numbers = itertools.count()

    def save(graph, **weights):
        path = tmp_path / f"m{next(numbers)}" / "model.onnx"
        path.parent.mkdir()
        proto = build(graph, **weights) if isinstance(graph, str) else graph
        path.write_bytes(proto.SerializeToString())
        return path

    return save


@pytest.fixture
def dense(model):
    return model(DENSE, w=floats(4, 3))


@pytest.fixture
def chain(model):
    def save(length, width=64):
        nodes = "\n".join(f"v{i + 1} = MatMul(v{i}, w)" for i in range(length))
        shape = f"float[{width}, {width}]"
        graph = f"g ({shape} v0) => ({shape} v{length}) {{ {nodes} }}"
        return model(graph, w=floats(width, width) * (1.8 / width))

    return save


@pytest.fixture
def scripted(monkeypatch):
    """From this call on, every worker is a scripted one."""
    return lambda *script, **more: Machine(*script, **more).install(monkeypatch)


@pytest.fixture
def run_one():
    def call(path, **options):
        quick = {"threads": 1} | ({} if "duration" in options else {"runs": 3})
        (result,) = ortbench_native.run(path, **(quick | options)).results
        return result

    return call


def _fetched(fetch, name):
    try:
        return fetch(name)
    except ortbench_native.BenchmarkError as error:
        return need(False, f"{name} is out of reach: {error}")


@pytest.fixture(scope="session")
def from_hub():
    return lambda name: _fetched(open_model, name).name


@pytest.fixture(scope="session")
def oldest_runtime(cache):
    _fetched(find_runtime, "1.20.1")
    return "1.20.1"


@pytest.fixture(scope="session")
def webgpu():
    """The plugin's library, where it finds a device; .ci/run sets up a software one."""
    try:
        plan = plan_for(find_runtime("installed"), "webgpu", {})
    except ortbench_native.BenchmarkError as error:
        return need(False, f"WebGPU is out of reach: {error}")
    return plan.libraries["webgpu"]


@pytest.fixture(scope="session")
def custom_op_library(official_headers, tmp_path_factory):
    """It has org.example.Sparkle, which doubles its input."""
    library = tmp_path_factory.mktemp("ops") / "libsparkle.so"
    source = ROOT / "tests/cpp/custom_op.cpp"
    subprocess.run(
        ["c++", "-shared", "-fPIC", f"-I{official_headers}", source, "-o", library], check=True
    )
    return library


@pytest.fixture(scope="session")
def official_headers():
    folder = os.environ.get("ORTBENCH_ORT_INCLUDE", "")
    need(Path(folder, "onnxruntime_c_api.h").is_file(), "ORTBENCH_ORT_INCLUDE is not set")
    return folder


@pytest.fixture(scope="session")
def sanitized():
    """Builds the runner and the core's tests with the given sanitizers."""
    built = {}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def build_with(sanitizers):
        need(sys.platform == "linux", "the sanitizer builds are for Linux")
        folder = ROOT / "build" / sanitizers.replace(",", "-")
        flags = ["-DORTBENCH_TESTS=ON", "-DORTBENCH_WERROR=ON", "-DCMAKE_BUILD_TYPE=None"]
        configure = ["-S", ROOT, "-B", folder, "-GNinja", f"-DORTBENCH_SANITIZE={sanitizers}"]
        folder.mkdir(parents=True, exist_ok=True)
        for step in [] if sanitizers in built else (configure + flags, ["--build", folder]):
            command = ["flock", folder, "cmake", *step]  # the test processes share the folder
            done = subprocess.run(
                command, capture_output=True, text=True, env=os.environ | {"PATH": path}
            )
            assert done.returncode == 0, done.stdout + done.stderr
        # Older sanitizers cannot cope with a newer kernel's address randomisation.
        return built.setdefault(sanitizers, lambda name: ["setarch", "-R", str(folder / name)])

    return build_with


@pytest.fixture
def endless(model):
    return model(ENDLESS, trips=np.array(2**62))


@pytest.fixture(scope="module")
def browser():
    need(find_chromium(), "there is no chromium on PATH")
    with chromium() as running:
        yield running
