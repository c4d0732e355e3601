"""Real adbd, sshd and Dask, each confined to loopback."""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest

from support import ROOT, need, wait_for
from tiny_models import DENSE, build, floats

LAB = ROOT / "tests" / "lab"
SERIAL = "127.0.0.1:5601"
CORES = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []


class Lab:
    """`root` is where the device's files can be seen from here."""

    def __init__(self, init, work, root):
        self.init, self.work, self.root = init, work, root

    def runners(self):
        found = []
        for process in self.init.children(recursive=True):
            try:
                if "/runners/" in " ".join(process.cmdline()):
                    found.append(process)
            except psutil.NoSuchProcess:
                pass
        return found

    def wrap(self, name, enter, *command):
        """The real client, in the lab's network."""
        words = ["nsenter", "-t", self.init.pid, *enter, *command]
        path = self.work / "bin" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
        path.chmod(0o755)

    def use(self, monkeypatch):
        monkeypatch.setenv("PATH", f"{self.work / 'bin'}:{os.environ['PATH']}")
        return self


@contextmanager
def confined(namespaces, *command):
    unshare = ["unshare", namespaces, "--kill-child", "--mount-proc", *map(str, command)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with psutil.Popen(unshare, **pipes) as holder:
        try:
            need(holder.stdout.readline() == b"ready\n", "the lab cannot start in its namespaces")
            yield holder.children()[0]
        finally:
            holder.kill()


def write_sys(work, files):
    for name, value in files.items():
        (work / "sys" / name).parent.mkdir(parents=True, exist_ok=True)
        (work / "sys" / name).write_text(f"{value}\n")


def cool_phone():
    """Its last core is big."""
    span = f"0-{CORES[-1]}"
    files = {f"devices/system/cpu/{name}": span for name in ("possible", "present", "online")}
    for core in CORES:
        khz = 2_800_000 if core == CORES[-1] else 1_800_000
        for name in ("cpuinfo_max_freq", "scaling_max_freq", "scaling_cur_freq"):
            files[f"devices/system/cpu/cpu{core}/cpufreq/{name}"] = khz
    for number, (kind, value) in enumerate({"cpu-0-0": 41500, "battery": 90000}.items()):
        zone = f"class/thermal/thermal_zone{number}"
        files |= {f"{zone}/type": kind, f"{zone}/temp": value}
    return files


@pytest.fixture(scope="module")
def phone_lab(tmp_path_factory):
    built = Path(os.environ.get("ORTBENCH_TEST_PHONE", ROOT / "build" / "phone"))
    need(
        (built / "built").exists(),
        "there is no test phone; run tests/lab/build_phone.sh build/phone",
    )
    work = tmp_path_factory.mktemp("phone")
    with confined("-Urnmpf", LAB / "phone.sh", built, work, sys.executable) as init:
        lab, libraries = Lab(init, work, work / "tmp"), built / "tools/usr/lib/x86_64-linux-gnu"
        variables = [f"HOME={work}/home", f"LD_LIBRARY_PATH={libraries}/android:{libraries}"]
        enter = ["-U", "-n", "--preserve-credentials", "env", "ADB_MDNS=0", *variables]
        lab.wrap("adb", enter, built / "tools/usr/bin/adb")
        yield lab


def adb(*arguments):
    return subprocess.run(["adb", *arguments], capture_output=True, text=True, check=False).stdout


def connect(serial=SERIAL):
    wait_for(lambda: adb("connect", serial) and f"{serial}\tdevice" in adb("devices"))


@pytest.fixture
def phone(phone_lab, monkeypatch):
    write_sys(phone_lab.use(monkeypatch).work, cool_phone())
    monkeypatch.delenv("ANDROID_SERIAL", raising=False)
    adb("disconnect")
    connect()
    return phone_lab


@contextmanager
def running_sshd(work):
    with confined("-nmpf", LAB / "sshd.sh", work) as init:
        lab = Lab(init, work, work / "cache")
        lab.wrap("ssh", ["-n"], shutil.which("ssh"), "-F", work / "config")
        yield lab


@pytest.fixture(scope="module")
def ssh_lab(tmp_path_factory):
    need(Path("/usr/sbin/sshd").exists() and os.geteuid() == 0, "it needs sshd, and root")
    with running_sshd(tmp_path_factory.mktemp("sshd")) as lab:
        yield lab


@pytest.fixture
def board(ssh_lab, monkeypatch):
    return ssh_lab.use(monkeypatch)


ODD_NAME = 'it\'s "a" $(touch owned) `id`; b.onnx'
ENTRIES = ["conv", "dense", ODD_NAME]


@pytest.fixture
def three_models(tmp_path):
    """With expected outputs from NumPy. One has external data, and one a hostile name."""
    import onnx

    root, x = tmp_path / "models", floats(2, 4)

    def save(folder, name, proto, given, expected, **options):
        (folder / "test_data_set_0").mkdir(parents=True, exist_ok=True)
        onnx.save(proto, folder / name, **options)
        np.save(folder / "test_data_set_0/input_0.npy", given)
        np.save(folder / "test_data_set_0/output_0.npy", expected)

    apart = {"save_as_external_data": True, "location": "w $(x).data", "size_threshold": 0}
    weights = floats(4, 3)
    save(root / "dense", "model.onnx", build(DENSE, w=weights), x, x @ weights, **apart)
    image, kernel = np.abs(floats(1, 8, 6, 6)), np.abs(floats(16, 8, 1, 1))
    conv = "g (float[1,8,6,6] x) => (float[1,16,6,6] y) { c = Conv(x, w)  y = Relu(c) }"
    expected = np.einsum("nchw,fc->nfhw", image, kernel[:, :, 0, 0])
    save(root / "conv", "model.onnx", build(conv, w=kernel), image, expected)
    save(root, ODD_NAME, build("g (float[2,4] x) => (float[2,4] y) { y = Neg(x) }"), x, -x)
    return root


def assert_old_layout(text, report):
    """For the three models at the old script's defaults."""
    rows = iter(report["results"])
    assert [(row["threads"], row["runs"], row["verified"]) for row in report["results"]] == [
        (threads, 30, True) for threads in (1, 2, 4) for _ in ENTRIES
    ]
    expected = f"ONNX Runtime {report['results'][0]['runtime']['version']} Benchmark\n"
    for threads in (1, 2, 4):
        expected += f"Threads={threads} Warmup=10 Repeats=30\n"
        for name in ENTRIES:
            mean_ms = next(rows)["latency_ns"]["mean"] / 1e6
            expected += f"-- {name.ljust(18)}    avg = {mean_ms:.4f} ms\n"
        expected += "\n"
    assert text == expected
