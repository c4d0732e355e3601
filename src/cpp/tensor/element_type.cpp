#include "tensor/element_type.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <string>

namespace ortbench {
namespace {

// Leaves room to multiply a count by the widest element's bits.
constexpr std::size_t kMaxElements = std::numeric_limits<std::size_t>::max() / 256;

[[noreturn]] void throw_unsupported_type(std::int64_t number) {
  throw std::invalid_argument("element type " + std::to_string(number) + " is not supported");
}

Layout narrow(int bits, NarrowFormat format) { return {Family::kNarrowFloat, bits, 1, format}; }

template <class Element, class Predicate>
std::size_t count_where(const void* data, std::size_t count, Predicate matches) {
  std::size_t found = 0;
  for (std::size_t i = 0; i < count; ++i) {
    Element element{};
    std::memcpy(&element, static_cast<const char*>(data) + (i * sizeof element), sizeof element);
    found += matches(element) ? 1U : 0U;
  }
  return found;
}

}  // namespace

ElementType element_type(std::int64_t number) {
  if (number < 1 || number > static_cast<int>(ElementType::kFloat8E8M0)) {
    throw_unsupported_type(number);
  }
  return static_cast<ElementType>(number);
}

Layout layout_of(ElementType type) {
  switch (type) {
    case ElementType::kFloat32: return {Family::kFloat, 32};
    case ElementType::kFloat64: return {Family::kFloat, 64};
    case ElementType::kComplex64: return {Family::kFloat, 32, 2};
    case ElementType::kComplex128: return {Family::kFloat, 64, 2};
    case ElementType::kInt2: return {Family::kSigned, 2};
    case ElementType::kInt4: return {Family::kSigned, 4};
    case ElementType::kInt8: return {Family::kSigned, 8};
    case ElementType::kInt16: return {Family::kSigned, 16};
    case ElementType::kInt32: return {Family::kSigned, 32};
    case ElementType::kInt64: return {Family::kSigned, 64};
    case ElementType::kUint2: return {Family::kUnsigned, 2};
    case ElementType::kUint4: return {Family::kUnsigned, 4};
    case ElementType::kUint8: return {Family::kUnsigned, 8};
    case ElementType::kUint16: return {Family::kUnsigned, 16};
    case ElementType::kUint32: return {Family::kUnsigned, 32};
    case ElementType::kUint64: return {Family::kUnsigned, 64};
    case ElementType::kBool: return {Family::kBool, 8};
    case ElementType::kString: return {Family::kString, 0};
    case ElementType::kFloat16: return narrow(16, {10, 15, 0x7BFF, 0x8000});
    case ElementType::kBfloat16: return narrow(16, {7, 127, 0x7F7F, 0x8000});
    case ElementType::kFloat8E4M3Fn: return narrow(8, {3, 7, 0x7E, 0x80});
    case ElementType::kFloat8E4M3Fnuz: return narrow(8, {3, 8, 0x7F, 0x80, true});
    case ElementType::kFloat8E5M2: return narrow(8, {2, 15, 0x7B, 0x80});
    case ElementType::kFloat8E5M2Fnuz: return narrow(8, {2, 16, 0x7F, 0x80, true});
    case ElementType::kFloat8E8M0: return narrow(8, {0, 127, 0xFE, 0});
    case ElementType::kFloat4E2M1: return narrow(4, {1, 1, 0x7, 0x8});
    case ElementType::kUndefined: break;
  }
  throw_unsupported_type(static_cast<int>(type));
}

std::size_t element_count(const std::vector<std::int64_t>& shape) {
  if (std::any_of(shape.begin(), shape.end(), [](std::int64_t size) { return size < 0; })) {
    throw std::invalid_argument("a tensor has a negative size");
  }
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return 0;
  std::size_t count = 1;
  for (const std::int64_t size : shape) {
    if (static_cast<std::uint64_t>(size) > kMaxElements / count) {
      throw std::invalid_argument("a tensor is larger than any memory");
    }
    count *= static_cast<std::size_t>(size);
  }
  return count;
}

std::size_t byte_size(ElementType type, std::size_t count) {
  if (count > kMaxElements) throw std::invalid_argument("a tensor is larger than any memory");
  const Layout layout = layout_of(type);
  return ((count * static_cast<std::size_t>(layout.bits * layout.parts)) + 7) / 8;
}

std::size_t count_non_finite(ElementType type, const void* data, std::size_t count) {
  const Layout layout = layout_of(type);
  if (layout.family == Family::kFloat) {
    const auto non_finite = [](auto value) { return !std::isfinite(value); };
    count *= static_cast<std::size_t>(layout.parts);
    return layout.bits == 32 ? count_where<float>(data, count, non_finite)
                             : count_where<double>(data, count, non_finite);
  }
  // Every 4-bit code is finite.
  if (layout.family != Family::kNarrowFloat || layout.bits < 8) return 0;
  const auto non_finite = [format = layout.narrow](std::uint32_t code) {
    return (code & ~format.sign_bit) > static_cast<std::uint32_t>(format.largest_code) ||
           (format.negative_zero_is_nan && code == format.sign_bit);
  };
  return layout.bits == 16 ? count_where<std::uint16_t>(data, count, non_finite)
                           : count_where<std::uint8_t>(data, count, non_finite);
}

}  // namespace ortbench
