#include "measure/distribution.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <stdexcept>

namespace ortbench {
namespace {

constexpr std::int64_t kExactSamples = 250'000;
// Beyond kExactSamples, a percentile is within 2^-13 of the true one.
constexpr unsigned kKeptBits = 13;

std::int64_t rounded(std::int64_t value, unsigned bits) {
  const auto magnitude = static_cast<std::uint64_t>(value);
  unsigned shift = 0;
  while ((magnitude >> shift >> bits) != 0) ++shift;
  const std::uint64_t half_step = (std::uint64_t{1} << shift) >> 1U;
  return static_cast<std::int64_t>((magnitude + half_step) >> shift << shift);
}

}  // namespace

std::vector<std::int64_t> read_samples(std::string_view bytes) {
  std::vector<std::int64_t> samples(bytes.size() / sizeof(std::int64_t));
  if (samples.empty()) throw std::invalid_argument("a block has no samples");
  std::memcpy(samples.data(), bytes.data(), samples.size() * sizeof(std::int64_t));
  return samples;
}

std::tuple<std::int64_t, std::int64_t> summarise(std::string_view bytes) {
  std::vector<std::int64_t> samples = read_samples(bytes);
  const auto middle = samples.begin() + static_cast<std::ptrdiff_t>((samples.size() - 1) / 2);
  std::nth_element(samples.begin(), middle, samples.end());
  return {std::max<std::int64_t>(*middle, 1),
          std::accumulate(samples.begin(), samples.end(), std::int64_t{0})};
}

void Distribution::add(std::string_view bytes) {
  const std::vector<std::int64_t> samples = read_samples(bytes);
  const auto added = static_cast<std::int64_t>(samples.size());
  const std::int64_t sum = std::accumulate(samples.begin(), samples.end(), std::int64_t{0});
  const double mean = static_cast<double>(sum) / static_cast<double>(added);
  if (count_ > 0) {  // Chan's formula for combining two sums of squared deviations
    const auto before = static_cast<double>(count_);
    const double mean_difference = mean - (static_cast<double>(total_) / before);
    squared_deviations_ += mean_difference * mean_difference * static_cast<double>(added) * before /
                           static_cast<double>(count_ + added);
  }
  if (count_ <= kExactSamples && count_ + added > kExactSamples) {
    for (const auto& [value, count] : std::exchange(counts_, {})) {
      counts_[rounded(value, kKeptBits)] += count;
    }
  }
  count_ += added;
  total_ += sum;
  for (const std::int64_t sample : samples) {
    const double deviation = static_cast<double>(sample) - mean;
    squared_deviations_ += deviation * deviation;
    least_ = std::min(least_, sample);
    greatest_ = std::max(greatest_, sample);
    ++counts_[count_ > kExactSamples ? rounded(sample, kKeptBits) : sample];
  }
  sorted_.clear();
}

const Distribution::Buckets& Distribution::sorted() {
  if (sorted_.empty()) {
    sorted_.assign(counts_.begin(), counts_.end());
    std::sort(sorted_.begin(), sorted_.end());
  }
  return sorted_;
}

std::int64_t Distribution::ranked(std::int64_t rank) {
  for (const auto& [value, count] : sorted()) {
    rank -= count;
    if (rank <= 0) return std::max<std::int64_t>(std::clamp(value, least_, greatest_), 1);
  }
  throw std::out_of_range("there are fewer samples than that rank");
}

Distribution::Buckets Distribution::histogram(std::size_t most_buckets) {
  Buckets buckets = sorted();
  for (unsigned bits = kKeptBits; buckets.size() > most_buckets && bits > 0; --bits) {
    buckets.clear();
    for (const auto& [value, count] : sorted()) {
      const std::int64_t time = rounded(value, bits);
      if (buckets.empty() || buckets.back().first != time) buckets.emplace_back(time, 0);
      buckets.back().second += count;
    }
  }
  return buckets;
}

}  // namespace ortbench
