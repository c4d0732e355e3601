// Each sampler turns a random word into one element of a range. The compiler can turn all of their
// branches into selects, so the fill loop vectorises.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <stdexcept>

#include "tensor/fill.hpp"
#include "tensor/random.hpp"

namespace ortbench {

template <class Real>
class RealSampler {
 public:
  explicit RealSampler(const Range& range) {
    constexpr double kLargest = std::numeric_limits<Real>::max();
    if (!(range.low >= -kLargest && range.low <= range.high && range.high <= kLargest &&
          range.high - range.low <= kLargest)) {
      throw std::invalid_argument("the range must be finite and in rising order");
    }
    low_ = top_ = static_cast<Real>(range.low);
    if (range.low == range.high) return;
    if (low_ < range.low) low_ = std::nextafter(low_, std::numeric_limits<Real>::max());
    top_ = static_cast<Real>(range.high);
    if (top_ >= range.high) top_ = std::nextafter(top_, std::numeric_limits<Real>::lowest());
    if (top_ < low_) throw std::invalid_argument("the type has no value in the range");
    step_ = static_cast<Real>((range.high - low_) / (1U << 24U));
  }

  Real operator()(std::uint32_t word) const {
    const Real value = unclamped(word);
    return value < top_ ? value : top_;
  }

  [[nodiscard]] Real unclamped(std::uint32_t word) const { return above_low(word) + low_; }

  [[nodiscard]] Real above_low(std::uint32_t word) const {
    return static_cast<Real>(static_cast<std::int32_t>(word >> 8U)) * step_;
  }

  // Rounding is monotonic, so only the largest word has to be checked. If the upper bound is zero,
  // the clamp is also needed to determine the sign of zero.
  [[nodiscard]] bool needs_clamp() const { return top_ == 0 || unclamped(~0U) > top_; }

  [[nodiscard]] bool starts_at_zero() const { return low_ == 0; }

 private:
  Real low_ = 0;
  Real top_ = 0;
  Real step_ = 0;
};

// Draws a float32 value and rounds it to the narrow format, so that a model and its half-precision
// copy get nearly equal inputs. A "rank" is a value's signed index among the format's values.
template <class Code>
class NarrowSampler {
 public:
  NarrowSampler(const Range& range, NarrowFormat format)
      : wide_(range),
        format_(format),
        shift_(static_cast<std::uint32_t>(23 - format.mantissa_bits)),
        rebias_((1U << (shift_ - 1)) - (static_cast<std::uint32_t>(127 - format.bias) << 23U)) {
    if (format.bias != 127) {  // with float32's bias, subnormals need no special case
      least_normal_ = std::ldexp(1.0F, 1 - format.bias);
      per_subnormal_ = std::ldexp(1.0F, format.bias - 1 + format.mantissa_bits);
    }
    const std::int32_t floor = format.sign_bit == 0 ? 0 : -format.largest_code;
    least_ = std::clamp(rank_of(static_cast<float>(range.low)), floor, format.largest_code);
    greatest_ = std::clamp(rank_of(static_cast<float>(range.high)), floor, format.largest_code);
    if (range.low < range.high) {
      if (value_of(least_) < range.low) ++least_;
      if (value_of(greatest_) >= range.high) --greatest_;
    }
    if (least_ > greatest_ || range.low > value_of(format.largest_code) ||
        range.high < value_of(floor)) {
      throw std::invalid_argument("the type has no value in the range");
    }
  }

  Code operator()(std::uint32_t word) const {
    std::int32_t rank = rank_of(wide_(word));
    rank = rank < least_ ? least_ : rank;
    rank = rank > greatest_ ? greatest_ : rank;
    const auto magnitude = static_cast<std::uint32_t>(std::abs(rank));
    return static_cast<Code>(magnitude | (rank < 0 ? format_.sign_bit : 0U));
  }

 private:
  [[nodiscard]] std::int32_t rank_of(float value) const {
    const float magnitude = std::fabs(value);
    std::uint32_t bits = 0;
    std::memcpy(&bits, &magnitude, sizeof bits);
    const float capped = magnitude < least_normal_ ? magnitude : least_normal_;
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): never negative, and lround is not vectorised
    const auto subnormal = static_cast<std::int32_t>((capped * per_subnormal_) + 0.5F);
    const auto normal = static_cast<std::int32_t>((bits + rebias_) >> shift_);
    const std::int32_t rank = magnitude < least_normal_ ? subnormal : normal;
    return value < 0 ? -rank : rank;
  }

  [[nodiscard]] double value_of(std::int32_t rank) const {
    const auto one = static_cast<std::int32_t>(1U << (23U - shift_));
    const std::int32_t exponent = std::abs(rank) / one;
    const bool subnormal = exponent == 0 && format_.sign_bit != 0;
    const double magnitude =
        std::ldexp((std::abs(rank) % one) + (subnormal ? 0 : one),
                   (subnormal ? 1 : exponent) - format_.bias - format_.mantissa_bits);
    return rank < 0 ? -magnitude : magnitude;
  }

  RealSampler<float> wide_;
  NarrowFormat format_;
  std::uint32_t shift_;
  std::uint32_t rebias_;  // also adds half a step, to round to nearest
  float least_normal_ = 0;
  float per_subnormal_ = 0;
  std::int32_t least_ = 0;
  std::int32_t greatest_ = 0;
};

// For ranges of fewer than 2^32 values. Signed types are written as their bit patterns.
template <class Bits>
struct IntegerSampler {
  std::uint64_t first;
  std::uint32_t values;

  Bits operator()(std::uint32_t word) const {
    const auto offset = static_cast<std::uint32_t>((std::uint64_t{word} * values) >> 32U);
    return static_cast<Bits>(static_cast<Bits>(first) + static_cast<Bits>(offset));
  }
};

// For wider ranges. It masks the random bits to the next power of two, and wraps values above the
// range back into it.
template <class Bits>
class WideIntegerSampler {
 public:
  WideIntegerSampler(std::uint64_t first, std::uint64_t span) : first_(first), span_(span) {
    while (mask_ < span) mask_ = (mask_ << 1U) | 1U;
  }

  Bits operator()(std::uint32_t word) const {
    const std::uint32_t low = scramble(word, kCounterStep);
    const std::uint64_t offset = ((std::uint64_t{word} << 32U) | (low ^ (low >> 16U))) & mask_;
    return static_cast<Bits>(first_ + (offset > span_ ? offset - span_ : offset));
  }

 private:
  std::uint64_t first_;
  std::uint64_t span_;
  std::uint64_t mask_ = 0;
};

}  // namespace ortbench
