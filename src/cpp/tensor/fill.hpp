// Random tensor contents. An element depends only on the seed and its index, so every
// machine and instruction set makes the same bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "tensor/element_type.hpp"

namespace ortbench {

// Floats lie in [low, high), or equal `low` when the two are equal. Integers and string lengths lie
// in [first, last]. For uint64, `first` and `last` hold the bounds' bit patterns.
struct Range {
  double low = 0;
  double high = 1;
  std::int64_t first = 0;
  std::int64_t last = 1;
};

enum class FillPath : std::uint8_t { kFastest, kScalar };

// Types narrower than a byte are packed, first element in the low bits.
void fill(ElementType type, void* data, std::size_t count, const Range& range, std::uint64_t seed,
          FillPath path = FillPath::kFastest);

std::vector<std::string> random_words(std::size_t count, const Range& range, std::uint64_t seed);

}  // namespace ortbench
