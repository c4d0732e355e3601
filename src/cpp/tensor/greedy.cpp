#include "tensor/greedy.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <stdexcept>

namespace ortbench {
namespace {

// Returns a float's bits as an integer that sorts in the same order. Compilers vectorise a maximum
// over integers, but not over floats.
template <class Bits>
Bits sort_key_at(const char* logits, std::size_t index) {
  Bits bits = 0;
  std::memcpy(&bits, logits + (index * sizeof(Bits)), sizeof(Bits));
  // NOLINTNEXTLINE(bugprone-signed-bitwise): it clears the sign
  const auto magnitude = static_cast<Bits>(bits & std::numeric_limits<Bits>::max());
  return bits < 0 ? static_cast<Bits>(-magnitude) : magnitude;
}

template <class Bits>
std::size_t argmax(const void* data, std::size_t count) {
  constexpr std::size_t kChunk = 512;
  const auto* logits = static_cast<const char*>(data);
  Bits best = std::numeric_limits<Bits>::min();
  std::size_t best_index = 0;
  for (std::size_t start = 0; start < count; start += kChunk) {
    const std::size_t end = std::min(start + kChunk, count);
    Bits running_max = best;
    for (std::size_t i = start; i < end; ++i)
      running_max = std::max(running_max, sort_key_at<Bits>(logits, i));
    if (running_max > best) best_index = start;
    best = running_max;
  }
  while (sort_key_at<Bits>(logits, best_index) != best) ++best_index;
  return best_index;
}

}  // namespace

std::size_t greatest_place(ElementType type, const void* logits, std::size_t count) {
  if (count == 0) throw std::runtime_error("the logits are empty");
  switch (type) {
    case ElementType::kFloat16:
    case ElementType::kBfloat16: return argmax<std::int16_t>(logits, count);
    case ElementType::kFloat32: return argmax<std::int32_t>(logits, count);
    case ElementType::kFloat64: return argmax<std::int64_t>(logits, count);
    default: throw std::runtime_error("the logits are not floats");
  }
}

}  // namespace ortbench
