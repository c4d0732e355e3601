// Any number of samples in bounded memory. It is native so that the parent needs no NumPy,
// whose 512-bit instructions slow a core down for the worker that shares it.
#pragma once

#include <cstdint>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

namespace ortbench {

// Samples arrive as the bytes of int64 values, which need not be aligned.
std::vector<std::int64_t> read_samples(std::string_view bytes);
// Returns the median by nearest rank, and the sum. The median is at least 1, so that ratios exist
// on a coarse clock.
std::tuple<std::int64_t, std::int64_t> summarise(std::string_view bytes);

// The count, total, extremes and deviation are always exact.
class Distribution {
 public:
  using Buckets = std::vector<std::pair<std::int64_t, std::int64_t>>;  // a time and a count

  void add(std::string_view bytes);
  // The sample at this place in rising order, counted from 1.
  [[nodiscard]] std::int64_t ranked(std::int64_t rank);
  // As fine as this many buckets allow.
  [[nodiscard]] Buckets histogram(std::size_t most_buckets);

  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] std::int64_t total() const { return total_; }
  [[nodiscard]] std::int64_t least() const { return least_; }
  [[nodiscard]] std::int64_t greatest() const { return greatest_; }
  [[nodiscard]] double squared_deviations() const { return squared_deviations_; }

 private:
  const Buckets& sorted();

  std::unordered_map<std::int64_t, std::int64_t> counts_;
  Buckets sorted_;  // empty whenever it is out of date
  std::int64_t count_ = 0;
  std::int64_t total_ = 0;
  std::int64_t least_ = INT64_MAX;
  std::int64_t greatest_ = 0;
  double squared_deviations_ = 0;
};

}  // namespace ortbench
