// floor LIBRARY MODEL RUNS: nanoseconds a run in a loop with no clock in it. The figure is
// the median over batches of 1,000 runs, so that interrupts do not raise the floor.
#include <algorithm>
#include <iostream>
#include <vector>

#include "bare_run.hpp"

int main(int count, char** arguments) {
  if (count != 4) return 2;
  constexpr long kBatch = 1000;
  BareRun bare(arguments[1], arguments[2]);
  std::vector<std::int64_t> batches(std::stoul(arguments[3]) / kBatch);
  if (!bare.run_many(10 * kBatch)) return 1;
  for (std::int64_t& batch : batches) {
    const std::int64_t start = ortbench::platform::now_ns();
    if (!bare.run_many(kBatch)) return 1;
    batch = ortbench::platform::now_ns() - start;
  }
  std::sort(batches.begin(), batches.end());
  std::cout << static_cast<double>(batches.at(batches.size() / 2)) / kBatch << '\n';
}
