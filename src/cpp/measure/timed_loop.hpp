// The timed loop. It is a template so that tests can give it a scripted clock and caller.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "platform/platform.hpp"

namespace ortbench {

// A block ends at whichever limit comes first, and always holds at least one run.
struct BlockLimits {
  std::size_t runs = 1;
  std::int64_t ns = 0;
  std::size_t lead_in = 0;    // untimed runs before the block, to warm up caches and threads
  std::size_t first_set = 0;  // the lead-in's first input set; runs cycle through the sets
  std::int64_t pause_ns = 0;  // the idle time before each sample
};

// Each array must have room for the block's maximum number of runs.
struct Samples {
  std::int64_t* whole = nullptr;
  std::vector<std::int64_t*> parts;  // one array for each named part of a sample

  template <class Caller>
  void store(std::size_t index, const Caller& caller, std::int64_t start, std::int64_t end) const {
    whole[index] = end - start;
    for (std::size_t part = 0; part < parts.size(); ++part) {
      parts[part][index] = caller.part_ns(part, start);
    }
  }
};

struct Block {
  std::size_t runs = 0;
  std::int64_t elapsed_ns = 0;
  std::int64_t cpu_ns = 0;
  std::int64_t pause_cpu_ns = 0;  // used by spinning threads during pauses; not part of cpu_ns
};

struct SystemClock {
  static std::int64_t now() { return platform::now_ns(); }
  static std::int64_t cpu() { return platform::process_cpu_ns(); }
  static void sleep(std::int64_t ns) { platform::sleep_ns(ns); }
};

template <class Caller>
void run_lead_in(Caller& caller, const BlockLimits& limits) {
  caller.continue_from(limits.first_set);
  for (std::size_t i = 0; i < limits.lead_in; ++i) {
    caller.prepare();
    caller.finish(caller.run());
  }
}

template <class Clock = SystemClock, class Caller>
Block run_block(Caller& caller, const BlockLimits& limits, const Samples& samples) {
  run_lead_in(caller, limits);
  Block block;
  const std::int64_t cpu_before = Clock::cpu();
  const std::int64_t begin = Clock::now();
  do {
    if (limits.pause_ns > 0) {
      const std::int64_t cpu_before_pause = Clock::cpu();
      Clock::sleep(limits.pause_ns);
      block.pause_cpu_ns += Clock::cpu() - cpu_before_pause;
    }
    caller.prepare();
    const std::int64_t start = Clock::now();
    const auto status = caller.run();
    const std::int64_t end = Clock::now();
    caller.finish(status);
    samples.store(block.runs++, caller, start, end);
    block.elapsed_ns = end - begin;
  } while (block.runs < limits.runs && block.elapsed_ns < limits.ns);
  block.cpu_ns = Clock::cpu() - cpu_before - block.pause_cpu_ns;
  return block;
}

// Returns the cost of one clock read, which is what a sample would measure for an empty run.
template <class Clock = SystemClock>
std::int64_t clock_cost_ns() {
  constexpr std::int64_t kReads = 200;
  std::int64_t least = INT64_MAX;
  // Take the minimum of several means, because some clocks tick more slowly than they can be read.
  for (int round = 0; round < 5; ++round) {
    const std::int64_t start = Clock::now();
    std::int64_t end = start;
    for (std::int64_t i = 0; i < kReads; ++i) end = Clock::now();
    least = end - start < least ? end - start : least;
  }
  return least / kReads;
}

}  // namespace ortbench
