"""ONNX's element types, under the names that NumPy and ml_dtypes give them."""

from typing import Literal, NamedTuple

from .errors import BenchmarkError


class DType(NamedTuple):
    number: int  # in ONNX Runtime's C API
    name: str
    bits: int
    family: Literal["float", "int", "uint", "bool", "string"]
    in_numpy: bool = True

    @property
    def onnx_number(self) -> int:
        """The type's number in ONNX files, which differs from the C API's for the newest types."""
        return {"float8_e8m0fnu": 24, "uint2": 25, "int2": 26}.get(self.name, self.number)

    @property
    def is_integral(self) -> bool:
        return self.family in ("int", "uint", "bool")

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integral type."""
        if self.family == "int":
            return -(1 << (self.bits - 1)), (1 << (self.bits - 1)) - 1
        if self.family == "bool":
            return 0, 1
        return 0, (1 << self.bits) - 1

    def byte_size(self, count: int) -> int:
        return (count * self.bits + 7) // 8


_ALL = (
    DType(1, "float32", 32, "float"),
    DType(2, "uint8", 8, "uint"),
    DType(3, "int8", 8, "int"),
    DType(4, "uint16", 16, "uint"),
    DType(5, "int16", 16, "int"),
    DType(6, "int32", 32, "int"),
    DType(7, "int64", 64, "int"),
    DType(8, "string", 256, "string"),  # the bits are only for estimates of memory
    DType(9, "bool", 8, "bool"),
    DType(10, "float16", 16, "float"),
    DType(11, "float64", 64, "float"),
    DType(12, "uint32", 32, "uint"),
    DType(13, "uint64", 64, "uint"),
    DType(14, "complex64", 64, "float"),
    DType(15, "complex128", 128, "float"),
    DType(16, "bfloat16", 16, "float", False),
    DType(17, "float8_e4m3fn", 8, "float", False),
    DType(18, "float8_e4m3fnuz", 8, "float", False),
    DType(19, "float8_e5m2", 8, "float", False),
    DType(20, "float8_e5m2fnuz", 8, "float", False),
    DType(21, "uint4", 4, "uint", False),
    DType(22, "int4", 4, "int", False),
    DType(23, "float4_e2m1fn", 4, "float", False),
    DType(24, "uint2", 2, "uint", False),
    DType(25, "int2", 2, "int", False),
    DType(26, "float8_e8m0fnu", 8, "float", False),
)
DTYPES = {dtype.name: dtype for dtype in _ALL}
NAMES_IN_ONNX = {dtype.onnx_number: dtype.name for dtype in _ALL}


def dtype_numbered(number: int) -> DType:
    if not 1 <= number <= len(_ALL):
        raise BenchmarkError(f"element type {number} is not supported; cast it in the model")
    return _ALL[number - 1]
