// Gives the workers of one round the same random memory layout.
//
// Choosing a new layout in each round averages its effects out, and sharing it within a round keeps
// them out of the ratio between two sides. Sharing the heap and code addresses as well brought no
// further gain.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "tensor/random.hpp"

#ifndef _WIN32
#include <alloca.h>
#endif

namespace ortbench {

// Leaves a random number of small used and free blocks in the heap.
//
// The small blocks that a load finds free decide whether its large ones can be reused, which moves
// a model's memory by 10% or more. Left alone, they follow from things like the length of its path.
inline void scatter_heap(std::uint64_t layout) {
  constexpr std::size_t kMostBlocks = 256;
  constexpr std::size_t kMostBytes = 1024;
  static std::array<std::vector<char>, kMostBlocks> blocks;
  std::uint64_t draws = 0;
  const auto below = [&](std::size_t end) {
    return static_cast<std::size_t>(random64(layout, draws++) % end);
  };
  const std::size_t count = below(kMostBlocks);
  for (std::size_t i = 0; i < count; ++i) blocks[i] = std::vector<char>(1 + below(kMostBytes));
  for (std::vector<char>& block : blocks) {
    if (below(2) == 0) block = std::vector<char>();
  }
}

// Calls `work` with the low bits of the stack's address set by `layout`. The stack's position
// relative to the cache lines changes a run's time by about 1% on two threads.
template <class Work>
void on_placed_stack([[maybe_unused]] std::uint64_t layout, const Work& work) {
#ifdef _WIN32
  work();
#else
  constexpr std::uintptr_t kSpan = 1U << 16U;
  const auto here = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  const std::uintptr_t size = 1 + ((here - static_cast<std::uintptr_t>(layout)) % kSpan);
  auto* padding = static_cast<volatile char*>(alloca(size));
  work();
  padding[0] = 0;  // keeps the compiler from removing the allocation
#endif
}

}  // namespace ortbench
