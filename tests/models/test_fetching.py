"""Models from the hub's cache, and releases of the runtime by a part of their version."""

import os
import subprocess

import pytest

from ortbench_native import BenchmarkError
from ortbench_native.core.cache import cache_entry
from ortbench_native.engines.onnxruntime import releases
from ortbench_native.engines.onnxruntime.runtimes import find_runtime
from ortbench_native.models import hub
from support import QUICK, Ran, need, start
from tiny_models import DENSE, build, detach, floats

MAIN, OLDER = "a" * 40, "b" * 40


@pytest.fixture
def offline(tmp_path):
    """Runs a command beside a hub cache, in its real layout, of two revisions of one model."""
    repository = tmp_path / "models--owner--repo"
    (repository / "blobs").mkdir(parents=True)
    (repository / "refs").mkdir()
    for ref, commit, columns in (("main", MAIN, 3), ("v1", OLDER, 5)):
        proto = build(DENSE.replace("3", str(columns)), w=floats(4, columns))
        files = {"w.data": detach(proto.graph.initializer[0], "w.data")}
        (folder := repository / "snapshots" / commit / "onnx").mkdir(parents=True)
        for name, content in (files | {"model.onnx": proto.SerializeToString()}).items():
            (repository / "blobs" / f"{ref}{len(name)}").write_bytes(content)
            (folder / name).symlink_to(f"../../../blobs/{ref}{len(name)}")
        (repository / "refs" / ref).write_text(commit)

    def call(*arguments):
        variables = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
        process = start(*arguments, env=variables)
        out, err = process.communicate()
        return Ran(process.returncode, out, err)

    return call


@pytest.mark.parametrize(
    ("rest", "columns"),
    [
        ("", 3),
        ("/onnx", 3),
        ("@v1", 5),
        (f"@{OLDER}/onnx/model.onnx", 5),
        ("/onnx/model.onnx@v1", 5),
    ],
)
def test_a_cached_model_needs_no_network(offline, rest, columns):
    (row,) = offline("run", f"hf:owner/repo{rest}", *QUICK, "--json", "-").report["results"]
    assert (row["error"], row["outputs"][0]["shape"]) == (None, [1, columns])


@pytest.mark.parametrize("name", ["hf:owner/other", "hf:owner/repo@v2", "hf:owner/repo/x.onnx"])
def test_what_is_not_cached_says_so(offline, name):
    offline("run", name).assert_refused(1, "not in Hugging Face's cache", "HF_HUB_OFFLINE")


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("o/r@refs/pr/3/a/m.onnx", ("o/r", "a/m.onnx", "refs/pr/3")),
        ("o/r/m.onnx@refs/pr/3", ("o/r", "m.onnx", "refs/pr/3")),
        ("o/r@refs/pr/3", ("o/r", "", "refs/pr/3")),
        ("o/r/m@2x.onnx", ("o/r", "m@2x.onnx", None)),
    ],
)
def test_where_a_revision_may_stand(name, place):
    assert hub.split(f"hf:{name}") == place


@pytest.mark.parametrize("name", ["hf:o/r@", "hf:o/r/m.onnx@", "hf:o/r@a/m.onnx@b", "hf:o@a/r"])
def test_a_misplaced_revision_is_refused(cli, name):
    cli("run", name).assert_refused(2, "@REVISION")


@pytest.mark.network
def test_a_minor_version_is_its_newest_release_and_loads_hub_weights(offline):
    published = releases._published(None, releases.CPU_WHEELS) or []
    need(any(each.startswith("1.24.") for each in published), "runtime 1.24 is out of reach")
    newest = next(each for each in published if each.startswith("1.24."))
    ran = offline("run", "hf:owner/repo", *QUICK, "--runtime", "1.24", "--json", "-")
    (row,) = ran.report["results"]
    assert (row["error"], row["runtime"]["version"]) == (None, newest)


@pytest.fixture
def index(monkeypatch, tmp_path):
    """Makes the package index list these versions, and deliver none."""
    monkeypatch.setenv("ORTBENCH_CACHE", str(tmp_path))
    failure = subprocess.CompletedProcess([], 1, "", "ERROR: No matching distribution")
    monkeypatch.setattr(releases, "run_pip", lambda *_: failure)
    return lambda versions: monkeypatch.setattr(releases, "_published", lambda *_: versions)


@pytest.mark.parametrize("choice", ["1.25", "1.24.9"])
def test_an_unknown_version_lists_the_near_ones(index, choice):
    index([f"1.{minor}.1" for minor in range(40, 10, -1) if minor != 25])
    with pytest.raises(BenchmarkError, match=r"1.22.1, 1.23.1, 1.24.1, 1.26.1, 1.27.1, 1.28.1$"):
        find_runtime(choice)


def test_without_an_index_the_newest_cached_release_is_used(index):
    index(None)
    for version in ("1.24.2", "1.24.10", "1.25.0"):
        cache_entry("runtimes", f"{version}-{releases._tag(releases.CPU_WHEELS)}").mkdir()
    assert releases.unpacked_release("1.24").name.startswith("1.24.10-")
    with pytest.raises(BenchmarkError, match="check the version and the network"):
        find_runtime("1.26")
