// ONNX's element types, and how each is laid out in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace ortbench {

// The values are those of ONNX Runtime's C API. The last three differ from the values in ONNX
// files.
enum class ElementType : int {
  kUndefined = 0,
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kComplex64 = 14,
  kComplex128 = 15,
  kBfloat16 = 16,
  kFloat8E4M3Fn = 17,
  kFloat8E4M3Fnuz = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2Fnuz = 20,
  kUint4 = 21,
  kInt4 = 22,
  kFloat4E2M1 = 23,
  kUint2 = 24,
  kInt2 = 25,
  kFloat8E8M0 = 26,
};

enum class Family : std::uint8_t { kSigned, kUnsigned, kBool, kFloat, kNarrowFloat, kString };

// A float of 16 bits or fewer.
struct NarrowFormat {
  int mantissa_bits = 0;
  int bias = 0;
  std::int32_t largest_code = 0;  // the bit pattern of the largest finite magnitude
  std::uint32_t sign_bit = 0;     // 0 where the format has no negative values, and no zero
  bool negative_zero_is_nan = false;
};

struct Layout {
  Family family = Family::kFloat;
  int bits = 0;   // the width of one part
  int parts = 1;  // 2 for complex numbers
  NarrowFormat narrow{};
};

// These four throw if the type or the size is invalid.
ElementType element_type(std::int64_t number);
Layout layout_of(ElementType type);
std::size_t element_count(const std::vector<std::int64_t>& shape);
std::size_t byte_size(ElementType type, std::size_t count);

// Returns the number of NaNs and infinities among `count` elements.
std::size_t count_non_finite(ElementType type, const void* data, std::size_t count);

}  // namespace ortbench
