// Counter-based random numbers.
#pragma once

#include <cstdint>

namespace ortbench {

// The `index`th output of SplitMix64.
constexpr std::uint64_t random64(std::uint64_t seed, std::uint64_t index) {
  std::uint64_t word = seed + ((index + 1) * 0x9E3779B97F4A7C15ULL);
  word = (word ^ (word >> 30U)) * 0xBF58476D1CE4E5B9ULL;
  word = (word ^ (word >> 27U)) * 0x94D049BB133111EBULL;
  return word ^ (word >> 31U);
}

constexpr std::uint32_t kCounterStep = 0x9E3779B9U;

// A hash that uses only 32-bit arithmetic, so that it vectorises. Only the high bits are well
// mixed. Callers use only those bits, which saves a final shift and xor.
constexpr std::uint32_t scramble(std::uint32_t counter, std::uint32_t key) {
  const std::uint32_t word = (counter ^ key) * 0x85EBCA6BU;
  return (word ^ (word >> 15U)) * 0xC2B2AE35U;
}

}  // namespace ortbench
