// Gives the workers of one round the same random stack layout.
//
// The stack's position relative to the cache lines changes a run's time by about 1% on two threads.
// Choosing a new position in each round averages that effect out, and sharing the position within a
// round keeps it out of the ratio between two sides. Sharing the heap and code addresses as well
// brought no further gain.
#pragma once

#include <cstdint>

#ifndef _WIN32
#include <alloca.h>
#endif

namespace ortbench {

// Calls `work` with the low bits of the stack's address set by `layout`.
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
