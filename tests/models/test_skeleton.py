"""The reader of ONNX files: long unpacked lists, as in tree ensembles, and damaged files."""

import subprocess

import onnx
import pytest
from onnx import helper

from ortbench_native import BenchmarkError
from ortbench_native.core.tensors import Port
from ortbench_native.models import skeleton
from tiny_models import build

COUNT = 50_000
LISTS = {
    "ints": [(-7) ** (n % 22) for n in range(COUNT)],
    "floats": [n / 3 for n in range(COUNT)],
    "strings": [b"\x4a" * (200 if n == 999 else n % 9) for n in range(COUNT)],
}


def with_attribute(values):
    proto = build("g (float[2] x) => (float[2] y) { y = Identity(x) }")
    proto.graph.node[0].attribute.append(helper.make_attribute("list", values))
    return proto


def varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def delimited(number, content):
    return varint(number * 8 + 2) + varint(len(content)) + content


@pytest.mark.parametrize("kind", LISTS)
def test_a_long_attribute_is_kept(model, kind):
    proto = with_attribute(LISTS[kind])
    assert skeleton.read_skeleton(model(proto)).model == proto


@pytest.mark.parametrize(
    "element", [b"\x25abcd", b"\x38\xff\x01", b"\x51abcdefgh", b"\x32\x03abc"], ids=repr
)
def test_an_unpacked_tensor_is_dropped(tmp_path, element):
    tensor = element * COUNT + delimited(8, b"name")
    (tmp_path / "m.onnx").write_bytes(b"\x08\x08" + delimited(7, delimited(5, tensor)))
    graph = skeleton.read_skeleton(tmp_path / "m.onnx").model.graph
    assert list(graph.initializer) == [onnx.TensorProto(name="name")]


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


def test_nesting_is_limited(tmp_path):
    graph = delimited(2, b"g" * 2000)
    for _ in range(1000):
        graph = delimited(1, delimited(5, delimited(6, graph)))
    (tmp_path / "m.onnx").write_bytes(b"\x08\x08" + delimited(7, graph))
    with pytest.raises(BenchmarkError, match="not a valid ONNX"):
        skeleton.read_skeleton(tmp_path / "m.onnx")


def test_ports_of_every_kind(model):
    proto = build(
        """g (float[2, n, ?] a, seq(int64[3]) b, optional(seq(bool)) c, map(int64, float[1]) d,
            float[] e) => (float[2] y) { y = Identity(a) }"""
    )
    assert skeleton.read_skeleton(model(proto)).inputs() == [
        Port("a", "tensor", "float32", (2, "n", "")),
        Port("b", "sequence", "int64", (3,)),
        Port("c", "sequence", "bool", (), optional=True),
        Port("d", "map", "", None),
        Port("e", "tensor", "float32", None),
    ]


def test_the_reader_survives_damage_under_sanitizers(sanitized):
    command = sanitized("address,undefined")("onnx-fuzz")
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
