"""A real adb and adbd, running the aarch64 runner and ONNX Runtime under qemu."""

import os
import shutil
import subprocess
from contextlib import closing

import pytest

import ortbench_native
from labs import CORES, ENTRIES, SERIAL, adb, assert_old_layout, connect, write_sys
from links import cut_midway, run_device
from manual import device_commands
from ortbench_native.core.case import Settings
from ortbench_native.core.dtypes import DTYPES
from ortbench_native.core.errors import BenchmarkError
from ortbench_native.core.tensors import Feed, Tensor, from_array, to_array
from ortbench_native.engines.onnxruntime.runtimes import find_runtime, find_runtime_for
from ortbench_native.engines.onnxruntime.sessions import open_session, start_native
from ortbench_native.studies.frontend import connected
from ortbench_native.targets.device.adb import choose_device
from ortbench_native.workers.commands import RUNNER
from support import ORTBENCH, QUICK, codes, need, wait_for

pytestmark = pytest.mark.network
ON_PHONE = ("run", "example:tiny", "--on", "adb", *QUICK)


@pytest.fixture(scope="module", autouse=True)
def runner(tmp_path_factory, cache):
    need(shutil.which("aarch64-linux-gnu-g++"), "there is no aarch64 cross-compiler")
    (words,) = (each for each in device_commands("adb") if each[0] == "build-runner")
    subprocess.run(
        [*ORTBENCH, *words], cwd=(folder := tmp_path_factory.mktemp("runner")), check=True
    )
    return folder / words[-1]


def test_the_old_scripts_job(cli, phone, three_models, tmp_path):
    (phone.root / "someone else's").write_text("kept")
    ran, text, report = run_device(cli, three_models, tmp_path)
    assert_old_layout(text, report)
    progress = [f"Model={name} Threads={n}" for n in (1, 2, 4) for name in ENTRIES]
    assert ran.out == "\n".join([*progress, "-" * 38, text + "-" * 38, ""])
    machine = report["environment"]
    assert (machine["architecture"], machine["target"]) == ("aarch64", f"adb:{SERIAL}")
    assert "Cortex-A72" in machine["cpu"] and "only emulates aarch64" in ran.err
    assert {path.name for path in phone.root.iterdir()} == {
        "ortbench_native",
        "small",
        "someone else's",
    }
    assert not list(phone.work.rglob("owned"))
    wait_for(lambda: not phone.runners())


def test_a_cut_link_loses_no_finished_row(cli, phone, three_models, tmp_path):
    def come_back_elsewhere():
        connect("localhost:5601")

    cut_midway(
        cli, phone, "adb", three_models, tmp_path, lambda _: adb("disconnect"), come_back_elsewhere
    )


def test_fill_gives_the_same_bytes_on_arm(phone, model):
    names = ["float", "double", "float16", "bfloat16", "int8", "uint16", "int32", "int64", "bool"]
    ports = [", ".join(f"{name}[1003] {side}_{name}" for name in names) for side in "xy"]
    nodes = "\n".join(f"y_{name} = Identity(x_{name})" for name in names)
    path = model(f"g ({ports[0]}) => ({ports[1]}) {{ {nodes} }}")
    kinds = [DTYPES[{"float": "float32", "double": "float64"}.get(name, name)] for name in names]
    tensors = [
        Tensor(k.name, (1003,), k.limits if k.is_integral else (-0.3, 7.1), 5) for k in kinds
    ]
    with connected({"on": "adb"}) as (target, _):
        runtime = find_runtime_for(target, "installed")
        with closing(start_native(target, runtime)) as worker:
            open_session(worker, path, runtime.library, Settings(threads=1))
            worker.bind([tuple(Feed(f"x_{n}", (t,)) for n, t in zip(names, tensors, strict=True))])
            found = [value.tensor for value in worker.probe(contents=True).outputs]
    assert found == [from_array(to_array(tensor)) for tensor in tensors]


def test_big_cores_sensors_and_throttling(phone, runner):
    need(len(CORES) > 1, "it needs two cores")
    options = {"on": f"adb:{SERIAL}", "runner": runner, "runs": 3}
    cap = f"devices/system/cpu/cpu{CORES[-1]}/cpufreq/scaling_max_freq"
    write_sys(phone.work, {cap: 1_400_000})
    (big,) = ortbench_native.run("example:tiny", cores="big", **options).results
    (little,) = ortbench_native.run("example:tiny", cores="little", **options).results
    assert (big.cores, little.cores) == ((CORES[-1],), tuple(CORES[:-1]))
    assert big.conditions.hottest_celsius == 41.5
    assert big.conditions.frequencies_khz == {CORES[-1]: 2_800_000}
    assert any("1,400 of 2,800 MHz at 42 °C" in each.message for each in big.warnings)
    assert "throttled" not in codes(little)


def test_no_device_and_several(cli, phone):
    adb("disconnect")
    cli(*ON_PHONE).assert_refused(1, "no device")
    connect()
    cli("run", "example:tiny", "--on", "adb:other").assert_refused(1, "'other'", SERIAL)
    connect("localhost:5601")
    cli(*ON_PHONE).assert_refused(2, "several", "adb:SERIAL")
    adb("disconnect")


@pytest.mark.parametrize(
    ("state", "advice"),
    [
        ("unauthorized", "accept the prompt"),
        ("offline", "reconnect"),
        ("no permissions (missing udev rules?); see [http://example.org]", "udev"),
    ],
)
def test_states_that_need_usb(state, advice):
    with pytest.raises(BenchmarkError, match=advice):
        choose_device(f"* daemon started\nList of devices attached\r\nR58M\t{state}\r\n\r\n", "")


def test_a_wrong_abi_is_named(cli, phone, tmp_path):
    cli(*ON_PHONE, "--runner", RUNNER).assert_refused(2, "wrong ABI", "x86_64", "linux-aarch64")
    cli(*ON_PHONE, "--runner", "/bin/sh").assert_refused(2, "not ortbench's runner")
    library = find_runtime("installed").library
    cli(*ON_PHONE, "--runtime", library).assert_refused(2, "wrong ABI", library.name)
    foreign = bytearray(RUNNER.read_bytes())
    foreign[18] = 243  # the header's number for RISC-V
    (tmp_path / "riscv").write_bytes(foreign)
    mistaken = ("--abi", "riscv64", "--runner", tmp_path / "riscv")
    cli(*ON_PHONE, *mistaken).assert_refused(2, "wrong ABI", "cannot start")
    cli(*ON_PHONE, "--abi", "android-arm64-v8a").assert_refused(2, "--ndk")


def test_a_full_disk(cli, phone):
    small = ("--device-folder", "/data/local/tmp/small")
    cli(*ON_PHONE, *small).assert_refused(1, "libonnxruntime", "No space left", "free space")
    assert adb("shell", "find /data/local/tmp/small -type f").count("\n") == 1  # the runner
    adb("shell", "cd /data/local/tmp/small; rm -r ortbench_native; head -c 2000000 /dev/zero >full")
    cli(*ON_PHONE, *small).assert_refused(1, "push the runner", "No space left")


def test_build_runner_refuses_what_cannot_work(cli, runner, tmp_path):
    assert os.access(runner, os.X_OK)
    cli("build-runner", "mips").assert_refused(2, "aarch64")
    cli("build-runner", "android-aarch64", "--ndk", tmp_path).assert_refused(2, "no NDK compiler")
    cli("build-runner", "aarch64", "--compiler", "absent++").assert_refused(2, "not found")


def test_the_manuals_commands(cli, phone, three_models, monkeypatch):
    monkeypatch.chdir(three_models.parent)
    for words in device_commands("adb"):
        if words[0] == "build-runner":
            continue  # the fixture has run it
        ran = cli(*words)
        assert ran.status == 0 and ran.out, (words, ran.err)
