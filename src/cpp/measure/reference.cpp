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

// Like a model, a matrix product is compute-bound, so it slows down when a core is shared. It uses
// only the build's baseline vector width, because wider vectors could lower the CPU frequency for
// the next block.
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
  // Calling through a volatile pointer stops the compiler from removing the work or moving it past
  // the clock reads.
  void (*volatile const work)(const Matrix&, Matrix&) = &multiply;
  std::int64_t fastest_ns = INT64_MAX;
  for (int i = 0; i < kTries; ++i) {
    const std::int64_t start = platform::now_ns();
    work(left, product);
    fastest_ns = std::min(fastest_ns, platform::now_ns() - start);
  }
  return std::max<std::int64_t>(fastest_ns, 1);
}

}  // namespace ortbench
