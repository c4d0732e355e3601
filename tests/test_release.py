"""What each release offered is still offered. Later releases may only add to it."""

import json

import pytest

import ortbench_native
import surface

RELEASES = sorted(surface.SAMPLES.with_name("releases").glob("*.json"))


def missing(released, present, path=""):
    """The places at which `present` lacks or changes something of `released`."""
    if isinstance(released, dict) and isinstance(present, dict):
        return [
            place
            for name, value in released.items()
            for place in missing(value, present.get(name, "absent"), f"{path}/{name}")
        ]
    return [] if released == present else [f"{path}: {released} became {present}"]


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_bytes())


@pytest.mark.parametrize(
    "part", ["flags", "fields", "python_api", "drop_in_output", "seeded_bytes"]
)
def test_nothing_released_is_gone_or_changed(released, part):
    assert missing(released[part], getattr(surface, part)()) == []


def test_csv_columns_are_only_added_at_the_end(released):
    present = surface.csv_columns()
    for kind, columns in released["csv_columns"].items():
        assert present[kind][: len(columns)] == columns


def test_a_removal_and_a_change_are_both_noticed():
    released = {"run": {"--runs": None, "--refill": 0}}
    assert len(missing(released, {"run": {"--runs": "+"}})) == 2


def test_the_python_api_takes_every_released_option(dense):
    (result,) = ortbench_native.run(
        dense, runtime="installed", provider="cpu", tensors=None, engine="native", threads=1,
        inter_threads=2, execution_mode="parallel", optimization="basic", arena=False,
        memory_pattern=False, spinning=False, denormals="flush", streams=1, rate=None,
        affinity=None, cores=[], config={"a": "b"}, custom_ops=[], provider_option={}, batch=2,
        dim={"batch": [2]}, shape={"x": (2, 4)}, input={"x": 1}, data=None, generate=True,
        seed=1, rtol=0.1, atol=0.1, runs=2, duration=None, warmup=0, processes=2,
        refill=True, timeout=60, cooldown=0.01, on=None, abi=None, runner=None, device_folder=None,
    ).results  # fmt: skip
    assert (result.error, result.runs, result.inputs[0].shape) == (None, 2, (2, 4))
    assert (result.settings.arena, result.workload.seed, result.plan.refill) == (False, 1, True)
