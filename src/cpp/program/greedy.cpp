#include "program/greedy.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <stdexcept>

namespace ortbench {
namespace {

// A float's bits, as an integer that sorts in the same order. Compilers vectorise a maximum of
// integers, but not one of floats.
template <class Bits>
Bits key_at(const char* logits, std::size_t index) {
  Bits bits = 0;
  std::memcpy(&bits, logits + (index * sizeof(Bits)), sizeof(Bits));
  // NOLINTNEXTLINE(bugprone-signed-bitwise): it clears the sign
  const auto magnitude = static_cast<Bits>(bits & std::numeric_limits<Bits>::max());
  return bits < 0 ? static_cast<Bits>(-magnitude) : magnitude;
}

template <class Bits>
std::size_t greatest_of(const void* data, std::size_t count) {
  constexpr std::size_t kChunk = 512;
  const auto* logits = static_cast<const char*>(data);
  Bits best = std::numeric_limits<Bits>::min();
  std::size_t place = 0;
  for (std::size_t start = 0; start < count; start += kChunk) {
    const std::size_t end = std::min(start + kChunk, count);
    Bits greatest = best;
    for (std::size_t i = start; i < end; ++i)
      greatest = std::max(greatest, key_at<Bits>(logits, i));
    if (greatest > best) place = start;
    best = greatest;
  }
  while (key_at<Bits>(logits, place) != best) ++place;
  return place;
}

}  // namespace

std::size_t greatest_place(ElementType type, const void* logits, std::size_t count) {
  if (count == 0) throw std::runtime_error("the logits are empty");
  switch (type) {
    case ElementType::kFloat16:
    case ElementType::kBfloat16: return greatest_of<std::int16_t>(logits, count);
    case ElementType::kFloat32: return greatest_of<std::int32_t>(logits, count);
    case ElementType::kFloat64: return greatest_of<std::int64_t>(logits, count);
    default: throw std::runtime_error("the logits are not floats");
  }
}

}  // namespace ortbench
