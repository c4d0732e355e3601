// Summarises any number of samples in bounded memory. This is in C++ so that the parent does not
// need NumPy, whose 512-bit instructions slow down a core that a worker may share.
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
// Returns the nearest-rank median and the sum. The median is at least 1, so that ratios are defined
// even on a coarse clock.
std::tuple<std::int64_t, std::int64_t> summarise(std::string_view bytes);

// The count, total, extremes and deviation are always exact.
class Distribution {
 public:
  using Buckets = std::vector<std::pair<std::int64_t, std::int64_t>>;  // a time and a count

  void add(std::string_view bytes);
  // Returns the sample with this rank in ascending order. Ranks start at 1.
  [[nodiscard]] std::int64_t ranked(std::int64_t rank);
  // Returns the finest histogram that has at most this many buckets.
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
