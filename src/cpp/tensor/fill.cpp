#include "tensor/fill.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <stdexcept>

#include "tensor/random.hpp"
#include "tensor/samplers.hpp"

#if defined(__x86_64__) && defined(__GNUC__)
#define ORTBENCH_AVX2
#endif

namespace ortbench {
namespace {

// Each chunk has its own key, so the 32-bit counter never wraps around and repeats values.
constexpr std::size_t kChunk = 1024;

struct Job {
  void* data;
  std::size_t count;
  std::uint64_t seed;
  FillPath path;
};

// When compiled for the baseline instruction set, this loop uses SSE2 or NEON.
template <bool kScalar, class Element, class Sampler>
inline void fill_chunk(Element* out, std::size_t count, std::uint64_t key, const Sampler sample) {
  auto counter = static_cast<std::uint32_t>(key);
  const auto mix = static_cast<std::uint32_t>(key >> 32U);
#if defined(__GNUC__) && !defined(__clang__)  // Clang interleaves a vectorised loop by itself
#pragma GCC unroll 4
#endif
  for (std::size_t i = 0; i < count; ++i, counter += kCounterStep) {
    if constexpr (kScalar) {
      const volatile std::uint32_t word = scramble(counter, mix);  // volatile prevents vectorising
      out[i] = sample(word);
    } else {
      out[i] = sample(scramble(counter, mix));
    }
  }
}

#ifdef ORTBENCH_AVX2
template <class Element, class Sampler>
__attribute__((target("avx2"), flatten)) void fill_chunk_avx2(Element* out, std::size_t count,
                                                              std::uint64_t key,
                                                              const Sampler& sample) {
  fill_chunk<false>(out, count, key, sample);
}
#endif

template <class Element, class Sampler>
void write_chunk(const Job& job, std::size_t start, Element* out, const Sampler& sample) {
  const std::size_t count = std::min(kChunk, job.count - start);
  const std::uint64_t key = random64(random64(job.seed, 0), start / kChunk);
  if (job.path == FillPath::kScalar) {
    fill_chunk<true>(out, count, key, sample);
#ifdef ORTBENCH_AVX2
  } else if (__builtin_cpu_supports("avx2")) {
    fill_chunk_avx2(out, count, key, sample);
#endif
  } else {
    fill_chunk<false>(out, count, key, sample);
  }
}

// This uses ordinary stores. At 64 MB, non-temporal stores, which bypass the cache, were a third
// slower.
template <class Sampler>
void fill_plain(const Job& job, const Sampler& sample) {
  auto* out = static_cast<decltype(sample(0))*>(job.data);
  for (std::size_t start = 0; start < job.count; start += kChunk) {
    write_chunk(job, start, out + start, sample);
  }
}

// The loop is limited by the two execution ports that multiply, and on Skylake the add and the
// clamp use those ports too. So they are skipped where possible: the usual ranges, [0, 1) and [-1,
// 1), need no clamp. The scalar path skips nothing, because it is the reference.
template <class Real>
void fill_reals(const Job& job, const Range& range) {
  const RealSampler<Real> sample(range);
  if (job.path == FillPath::kScalar || sample.needs_clamp()) return fill_plain(job, sample);
  if (sample.starts_at_zero()) {
    return fill_plain(job, [sample](std::uint32_t word) { return sample.above_low(word); });
  }
  fill_plain(job, [sample](std::uint32_t word) { return sample.unclamped(word); });
}

template <unsigned kBits, class Sampler>
void fill_packed(const Job& job, const Sampler& sample) {
  constexpr std::size_t kPerByte = 8 / kBits;
  for (std::size_t start = 0; start < job.count; start += kChunk) {
    std::array<std::uint8_t, kChunk> unpacked{};
    write_chunk(job, start, unpacked.data(), sample);
    auto* out = static_cast<std::uint8_t*>(job.data) + (start / kPerByte);
    const std::size_t bytes = (std::min(kChunk, job.count - start) + kPerByte - 1) / kPerByte;
    for (std::size_t i = 0; i < bytes; ++i) {
      unsigned byte = 0;
      for (std::size_t part = 0; part < kPerByte; ++part) {
        byte |= (unpacked[(i * kPerByte) + part] & ((1U << kBits) - 1)) << (part * kBits);
      }
      out[i] = static_cast<std::uint8_t>(byte);
    }
  }
}

void check_integer_range(const Layout& layout, const Range& range) {
  const int bits = layout.family == Family::kBool ? 1 : layout.bits;
  const std::uint64_t all_ones = ~std::uint64_t{0} >> static_cast<unsigned>(64 - bits);
  bool fits = false;
  if (layout.family == Family::kSigned) {
    const auto greatest = static_cast<std::int64_t>(all_ones >> 1U);
    fits = -greatest - 1 <= range.first && range.first <= range.last && range.last <= greatest;
  } else {
    const auto last = static_cast<std::uint64_t>(range.last);
    fits = static_cast<std::uint64_t>(range.first) <= last && last <= all_ones;
  }
  if (!fits) throw std::invalid_argument("the range must fit the type and be in rising order");
}

void fill_integers(const Job& job, const Layout& layout, const Range& range) {
  check_integer_range(layout, range);
  const auto first = static_cast<std::uint64_t>(range.first);
  const std::uint64_t span = static_cast<std::uint64_t>(range.last) - first;
  if (span >= std::numeric_limits<std::uint32_t>::max()) {
    if (layout.bits == 32) return fill_plain(job, WideIntegerSampler<std::uint32_t>(first, span));
    return fill_plain(job, WideIntegerSampler<std::uint64_t>(first, span));
  }
  const auto values = static_cast<std::uint32_t>(span + 1);
  switch (layout.bits) {
    case 2: return fill_packed<2>(job, IntegerSampler<std::uint8_t>{first, values});
    case 4: return fill_packed<4>(job, IntegerSampler<std::uint8_t>{first, values});
    case 8: return fill_plain(job, IntegerSampler<std::uint8_t>{first, values});
    case 16: return fill_plain(job, IntegerSampler<std::uint16_t>{first, values});
    case 32: return fill_plain(job, IntegerSampler<std::uint32_t>{first, values});
    default: return fill_plain(job, IntegerSampler<std::uint64_t>{first, values});
  }
}

void fill_narrow(const Job& job, const Layout& layout, const Range& range) {
  switch (layout.bits) {
    case 4: return fill_packed<4>(job, NarrowSampler<std::uint8_t>(range, layout.narrow));
    case 8: return fill_plain(job, NarrowSampler<std::uint8_t>(range, layout.narrow));
    default: return fill_plain(job, NarrowSampler<std::uint16_t>(range, layout.narrow));
  }
}

}  // namespace

void fill(ElementType type, void* data, std::size_t count, const Range& range, std::uint64_t seed,
          FillPath path) {
  const Layout layout = layout_of(type);
  const Job job{data, count * static_cast<std::size_t>(layout.parts), seed, path};
  switch (layout.family) {
    case Family::kFloat:
      if (layout.bits == 32) return fill_reals<float>(job, range);
      return fill_reals<double>(job, range);
    case Family::kNarrowFloat: return fill_narrow(job, layout, range);
    case Family::kString: throw std::invalid_argument("strings have no flat buffer to fill");
    default: return fill_integers(job, layout, range);
  }
}

std::vector<std::string> random_words(std::size_t count, const Range& range, std::uint64_t seed) {
  std::vector<std::uint16_t> lengths(count);
  fill(ElementType::kUint16, lengths.data(), count, range, seed);
  std::vector<std::string> words(count);
  for (std::size_t i = 0; i < count; ++i) {
    words[i].resize(lengths[i]);
    fill(ElementType::kUint8, words[i].data(), lengths[i], {0, 0, 'a', 'z'}, random64(seed, i));
  }
  return words;
}

}  // namespace ortbench
