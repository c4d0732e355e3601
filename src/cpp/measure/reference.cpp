#include "measure/reference.hpp"

#include <algorithm>
#include <array>

#include "platform/platform.hpp"

namespace ortbench {
namespace {

constexpr std::size_t kSize = 64;
constexpr int kTries = 3;  // the first one warms the caches, and an interrupt may hit another

struct alignas(kSize) Matrix {
  std::array<float, kSize * kSize> values;
};

// Like a model, a matrix product is bound by arithmetic, so it slows when a core is shared.
// It uses no wider vectors than the build's own, which could lower the clock for the next block.
void multiply(const Matrix& left, Matrix& product) {
  for (std::size_t row = 0; row < kSize; ++row) {
    std::array<float, kSize> sums{};
    for (std::size_t k = 0; k < kSize; ++k) {
      const float factor = left.values[(row * kSize) + k];
      for (std::size_t j = 0; j < kSize; ++j) sums[j] += factor * left.values[(k * kSize) + j];
    }
    std::copy(sums.begin(), sums.end(), product.values.data() + (row * kSize));
  }
}

}  // namespace

std::int64_t time_reference() {
  static Matrix left;
  static Matrix product;
  left.values.fill(1.0F);
  // Through this pointer, the compiler can neither drop the work nor move it past the clock.
  void (*volatile const work)(const Matrix&, Matrix&) = &multiply;
  std::int64_t least = INT64_MAX;
  for (int i = 0; i < kTries; ++i) {
    const std::int64_t start = platform::now_ns();
    work(left, product);
    least = std::min(least, platform::now_ns() - start);
  }
  return std::max<std::int64_t>(least, 1);
}

}  // namespace ortbench
