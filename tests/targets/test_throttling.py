"""Throttling on this machine, from the files in which the kernel counts it."""

import itertools

import pytest

from ortbench_native.targets.local import LocalTarget

THERMAL = "/sys/devices/system/cpu/cpu{}/thermal_throttle/package_throttle_count"


@pytest.fixture
def run_with(monkeypatch, scripted, run_one, dense):
    """Each file is a text, or an iterator that gives its next text at each reading."""

    def run(files):
        def read(_, path):
            text = files.get(path, "")
            return text if isinstance(text, str) else next(text)

        scripted(lambda process: 1e6)
        monkeypatch.setattr(LocalTarget, "read", read)
        result = run_one(dense, runs=100, processes=2)
        return result, [each.message for each in result.warnings if each.code == "throttled"]

    return run


def version_2(step_us):
    return {
        "/proc/self/cgroup": "0::/",
        "/sys/fs/cgroup/cpu.max": "50000 100000",
        "/sys/fs/cgroup/cpu.stat": (
            f"nr_throttled 7\nthrottled_usec {n * step_us}" for n in itertools.count(5)
        ),
    }


def test_a_quota_that_stalled_the_timing_is_named(run_with):
    result, (message,) = run_with(version_2(20_000))
    assert result.conditions.quota_throttled_ns == 40_000_000  # in two rounds
    assert "quota stalled threads for 40.0 ms" in message and "CPU limit" in message


def test_the_older_cgroups_count_in_nanoseconds(run_with):
    folder = "/sys/fs/cgroup/cpu"
    result, _ = run_with({
        "/proc/self/cgroup": "1:cpu,cpuacct:/",
        f"{folder}/cpu.cfs_quota_us": "50000",
        f"{folder}/cpu.cfs_period_us": "100000",
        f"{folder}/cpu.stat": (f"throttled_time {n * 3_000_000}" for n in itertools.count()),
    })  # fmt: skip
    assert result.conditions.quota_throttled_ns == 6_000_000


@pytest.mark.parametrize("step_us", [0, 10])
def test_earlier_or_slight_throttling_earns_no_warning(run_with, step_us):
    assert run_with(version_2(step_us))[1] == []


def test_the_cpus_own_counter_shows_heat(run_with):
    path = THERMAL.format(LocalTarget().environment.available_cores[0])
    assert run_with({path: "12"})[1] == []
    result, (message,) = run_with({path: map(str, itertools.count())})
    assert result.conditions.thermal_throttle_events == 2
    assert "too hot" in message and "`cooldown`" in message
