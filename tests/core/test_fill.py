import hashlib
import itertools

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ortbench_native import BenchmarkError, _core, fill
from ortbench_native.core.dtypes import DTYPES
from ortbench_native.core.tensors import Tensor, from_array, numpy_dtype, to_array

NUMERIC = [name for name in DTYPES if name != "string"]
FLOATS = [n for n in NUMERIC if DTYPES[n].family == "float" and "complex" not in n]
INTEGERS = [name for name in NUMERIC if DTYPES[name].is_integral]


def filled(name, count=5000, **options):
    array = np.zeros(count, numpy_dtype(name))
    fill(array, **options)
    return array


def packed(name, count, limits, seed=0, scalar=False):
    buffer = np.zeros(DTYPES[name].byte_size(count), np.uint8)
    _core.fill(buffer, DTYPES[name].number, count, limits, seed, scalar)
    return buffer.tobytes()


@given(st.sampled_from(NUMERIC), st.integers(0, 5000), st.integers(0, 2**64 - 1))
def test_vector_and_scalar_paths_agree(name, count, seed):
    limits = _core.Range(-3, 5, 0, 1)
    assert packed(name, count, limits, seed) == packed(name, count, limits, seed, scalar=True)


@pytest.mark.parametrize("name", ["float32", "float64"])
def test_leaving_out_the_clamp_and_the_add_changes_no_byte(name):
    random = np.random.default_rng(0)
    ends = [0.0, -0.0, 1e-45, 1e-38, 0.1, 1, 1 + 2**-22, 3, 255, 2**24, 2**24 + 2, 1e38]
    ends += [-end for end in ends] + list(
        random.normal(size=20) * 10.0 ** random.integers(-9, 9, 20)
    )
    for low, high in itertools.product(ends, repeat=2):
        if low == high or np.nextafter(np.float32(low), np.float32(np.inf)) < np.float32(high):
            limits = _core.Range(low, high)
            assert packed(name, 2051, limits) == packed(name, 2051, limits, scalar=True), (
                low,
                high,
            )


def test_the_bytes_for_a_seed_never_change():
    content = b"".join(packed(name, 3001, _core.Range(-3, 5, 0, 1), 42) for name in NUMERIC)
    assert hashlib.sha256(content).hexdigest()[:16] == "93f101672a980bc8"


@given(st.sampled_from(FLOATS), st.floats(-5, 2), st.floats(3, 100))
def test_floats_stay_in_range(name, low, width):
    low = abs(low) if "e8m0" in name else low
    values = filled(name, 2000, low=low, high=low + width + 4).astype(np.float64)
    assert low <= values.min() < values.max() < low + width + 4


@pytest.mark.parametrize("name", [name for name in FLOATS if "e8m0" not in name])
def test_narrow_floats_are_rounded_float32(name):
    wide = filled("float32", low=-1, high=1).astype(numpy_dtype(name)).astype(np.float64)
    narrow = filled(name, low=-1, high=1).astype(np.float64)
    inside = wide < 1  # the top of the range is left out, and ties may round the other way
    assert np.mean(np.isclose(wide, narrow, rtol=0, atol=1e-7)[inside]) > 0.99


@given(st.sampled_from(INTEGERS), st.data())
def test_integers_stay_in_range(name, data):
    low, high = sorted(data.draw(st.integers(*DTYPES[name].limits)) for _ in range(2))
    values = [int(value) for value in filled(name, 500, low=low, high=high)]
    assert low <= min(values) <= low + (high - low) // 4
    assert high - (high - low) // 4 <= max(values) <= high


def test_values_are_uniform_and_independent():
    values = filled("float32", 400_000).astype(np.float64)
    pairs = np.histogram2d(values[::2], values[1::2], bins=10, range=[[0, 1]] * 2)[0]
    assert ((pairs - 2000) ** 2 / 2000).sum() < 160  # chi-squared, 99 degrees of freedom
    others = [np.roll(values, lag) for lag in (1, 2, 8, 1024)] + [
        filled("float32", 400_000, seed=1)
    ]
    assert all(abs(np.corrcoef(values, other)[0, 1]) < 0.01 for other in others)


def test_layout_does_not_change_the_values():
    plain = filled("float32", 12, seed=4).reshape(3, 4)
    whole = np.zeros((3, 8), np.float32)
    for array in (np.zeros((3, 4), "f4", order="F"), np.zeros((3, 4), ">f4"), whole[:, ::2]):
        fill(array, seed=4)
        np.testing.assert_array_equal(array, plain)
    assert not whole[:, 1::2].any()


def test_strings_are_words():
    assert {len(word) for word in filled("string", 200)} == set(range(3, 9))


@pytest.mark.parametrize("name", NUMERIC)
def test_numbers_and_packing_are_onnx_s(name):
    array = to_array(Tensor(name, (7,), (0, 1) if DTYPES[name].is_integral else (0.5, 4)))
    proto = onnx.numpy_helper.from_array(array)
    assert (proto.data_type, proto.raw_data) == (
        DTYPES[name].onnx_number,
        from_array(array).contents,
    )


@pytest.mark.parametrize("name", [name for name in FLOATS if DTYPES[name].bits in (8, 16)])
def test_non_finite_codes_are_counted(name):
    codes = np.arange(2 ** DTYPES[name].bits).astype(f"u{DTYPES[name].bits // 8}")
    with np.errstate(invalid="ignore"):
        expected = np.sum(~np.isfinite(codes.view(numpy_dtype(name)).astype(np.float64)))
    assert _core.count_non_finite(codes.view(np.uint8), DTYPES[name].number, len(codes)) == expected


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (np.zeros(3, np.int8), {"high": 300}),
        (np.zeros(3, np.float32), {"low": 2, "high": 1}),
        (np.zeros(3, np.float16), {"low": 1e6, "high": 2e6}),
        (np.zeros(3, "datetime64[s]"), {}),
        (np.broadcast_to(0.0, 3), {}),
        ([0.0], {}),
    ],
)
def test_what_cannot_be_filled_is_refused(array, options):
    with pytest.raises(BenchmarkError):
        fill(array, **options)
