"""Lists that are stored with a field for each element, as in tree ensembles."""

import onnx
import pytest
from onnx import helper

from ortbench_native import BenchmarkError
from ortbench_native.models import skeleton
from tiny_models import build

COUNT = 50_000
LISTS = {
    "ints": [(-7) ** (n % 22) for n in range(COUNT)],
    "floats": [n / 3 for n in range(COUNT)],
    "strings": [b"\x4a" * (200 if n == 999 else n % 9) for n in range(COUNT)],
}


@pytest.fixture
def varints_read(monkeypatch):
    calls, read = [], skeleton._read_varint
    monkeypatch.setattr(skeleton, "_read_varint", lambda file: calls.append(1) or read(file))
    return calls


def with_attribute(values):
    proto = build("g (float[2] x) => (float[2] y) { y = Identity(x) }")
    proto.graph.node[0].attribute.append(helper.make_attribute("list", values))
    return proto


def delimited(number, content):
    return skeleton._varint(number * 8 + 2) + skeleton._varint(len(content)) + content


@pytest.mark.parametrize("kind", LISTS)
def test_a_long_attribute_is_kept_without_a_step_for_each_element(model, varints_read, kind):
    proto = with_attribute(LISTS[kind])
    assert skeleton.read_skeleton(model(proto)).model == proto
    assert len(varints_read) < COUNT / 20


@pytest.mark.parametrize(
    "element", [b"\x25abcd", b"\x38\xff\x01", b"\x51abcdefgh", b"\x32\x03abc"], ids=repr
)
def test_an_unpacked_tensor_is_dropped_without_a_step_for_each_element(
    tmp_path, varints_read, element
):
    tensor = element * COUNT + delimited(8, b"name")
    (tmp_path / "m.onnx").write_bytes(b"\x08\x08" + delimited(7, delimited(5, tensor)))
    graph = skeleton.read_skeleton(tmp_path / "m.onnx").model.graph
    assert list(graph.initializer) == [onnx.TensorProto(name="name")]
    assert len(varints_read) < COUNT / 20


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (b"\x3d\x00", "truncated"),
        (b"\x4a\x7f", "truncated"),
        (b"\x00", "not a valid ONNX"),
        (b"\x40" + b"\xff" * 11, "not a valid ONNX"),
    ],
)
def test_damage_after_a_long_run_is_still_named(tmp_path, damage, message):
    attribute = b"\x3dabcd" * 999 + b"\x4a\x01a" * 999 + b"\x40\x01" * 999
    attribute += {0x3D: b"\x3dabcd", 0x4A: b"\x4a\x01a"}.get(damage[0], b"") + damage
    graph = delimited(1, delimited(5, attribute)) + delimited(2, b"g" * 200)
    (tmp_path / "m.onnx").write_bytes(b"\x08\x08" + delimited(7, graph))
    with pytest.raises(BenchmarkError, match=message):
        skeleton.read_skeleton(tmp_path / "m.onnx")
