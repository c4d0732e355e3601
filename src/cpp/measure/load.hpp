// Load generation: several callers share one session, and run back to back or at scheduled times.
#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <exception>
#include <thread>
#include <vector>

#include "measure/timed_loop.hpp"
#include "tensor/random.hpp"

namespace ortbench {

struct LoadBlock : Block {
  std::int64_t service_ns = 0;  // time inside Run, summed over all streams
  std::size_t unserved = 0;     // arrivals still queued when the block timed out
  double runs_per_s = 0;
};

// Returns Poisson arrival times, measured from the block's start and within its limits. The first
// arrival is kept even if it is past the time limit, because moving it earlier would raise the
// rate.
inline std::vector<std::int64_t> poisson_arrivals(double per_second, const BlockLimits& limits,
                                                  std::uint64_t seed) {
  std::vector<std::int64_t> arrivals;
  double time = 0;
  while (arrivals.size() < limits.runs) {
    const double uniform = static_cast<double>(random64(seed, arrivals.size()) >> 11U) * 0x1p-53;
    time -= std::log1p(-uniform) * 1e9 / per_second;
    if (time >= static_cast<double>(limits.ns) && !arrivals.empty()) break;
    arrivals.push_back(static_cast<std::int64_t>(time));
  }
  return arrivals;
}

template <class Caller>
class Load {
 public:
  // Without arrivals, each caller starts a run as soon as its previous run ends. With arrivals, a
  // sample is measured from the scheduled time, so it includes the time spent in the queue.
  Load(const BlockLimits& limits, std::vector<std::int64_t> arrivals, Samples samples)
      : limits_(limits), arrivals_(std::move(arrivals)), samples_(std::move(samples)) {
    if (arrivals_.empty()) return;
    // If the time limit ended the arrivals, the idle time after the last one is part of the block.
    if (arrivals_.size() < limits_.runs) least_elapsed_ns_ = limits_.ns;
    limits_.runs = arrivals_.size();
    // Drain the queue after the last arrival, or a late stall would go unrecorded.
    limits_.ns = arrivals_.back() + std::max(arrivals_.back(), kLeastDrainNs);
  }

  // Runs the block with one stream for each caller. The first stream runs on the calling thread. If
  // any streams fail, rethrows the exception of the lowest-numbered one.
  LoadBlock run(const std::vector<Caller*>& callers) {
    std::vector<Stream> streams(callers.size());
    std::vector<std::thread> threads;
    threads.reserve(callers.size());
    guarded(streams[0], [&] {
      for (std::size_t i = 1; i < callers.size(); ++i) {
        threads.emplace_back(
            [&, i] { guarded(streams[i], [&] { follow(*callers[i], streams[i]); }); });
      }
      lead(*callers[0], streams[0], threads.size());
    });
    for (std::thread& thread : threads) thread.join();
    return total(streams);
  }

 private:
  static constexpr std::int64_t kLeastDrainNs = 1'000'000'000;
  static constexpr std::int64_t kLongestGapNs = 20'000;
  static constexpr std::int64_t kLongestSleepNs = 50'000'000;

  struct alignas(64) Stream {  // each stream gets its own cache line
    std::size_t runs = 0;
    std::int64_t service_ns = 0;
    std::int64_t spin_ns = 0;
    std::int64_t last_end = 0;
    std::exception_ptr failure;
  };

  template <class Work>
  void guarded(Stream& stream, Work work) {
    try {
      work();
    } catch (...) {
      stream.failure = std::current_exception();
      failed_ = true;
    }
  }

  void lead(Caller& caller, Stream& stream, std::size_t followers) {
    run_lead_in(caller, limits_);
    while (ready_ < followers && !failed_) std::this_thread::yield();
    cpu_before_ = platform::process_cpu_ns();
    begin_ = platform::now_ns();
    started_ = true;
    serve(caller, stream);
  }

  void follow(Caller& caller, Stream& stream) {
    run_lead_in(caller, limits_);
    ++ready_;
    while (!started_ && !failed_) std::this_thread::yield();
    serve(caller, stream);
  }

  void serve(Caller& caller, Stream& stream) {
    while (!failed_) {
      // A ticket is the index of a sample. Every ticket below the limit is run once it has been
      // taken, so the samples have no gaps.
      const std::size_t ticket = next_ticket_++;
      if (ticket >= limits_.runs) return;
      caller.continue_from(limits_.first_set + limits_.lead_in + ticket);
      caller.prepare();
      if (!arrivals_.empty()) wait_until(begin_ + arrivals_[ticket], stream);
      const std::int64_t start = platform::now_ns();
      const auto status = caller.run();
      const std::int64_t end = platform::now_ns();
      caller.finish(status);
      samples_.store(ticket, caller, arrivals_.empty() ? start : begin_ + arrivals_[ticket], end);
      ++stream.runs;
      stream.service_ns += end - start;
      stream.last_end = end;
      if (end - begin_ >= limits_.ns) return;
    }
  }

  void wait_until(std::int64_t time, Stream& stream) {
    std::int64_t now = platform::now_ns();
    // A sleep can overshoot, so the last part of the wait is a busy-wait.
    const std::int64_t spun_ns = platform::sleep_overshoot_ns();
    for (; time - now > spun_ns && !failed_; now = platform::now_ns()) {
      platform::sleep_ns(std::min(time - now - spun_ns, kLongestSleepNs));
    }
    // Count the CPU time spent spinning. A long gap between two clock reads means that the thread
    // was descheduled and used no CPU, so it is left out.
    while (now < time && !failed_) {
      const std::int64_t later = platform::now_ns();
      if (later - now < kLongestGapNs) stream.spin_ns += later - now;
      now = later;
    }
  }

  [[nodiscard]] LoadBlock total(const std::vector<Stream>& streams) const {
    LoadBlock block;
    block.cpu_ns = platform::process_cpu_ns() - cpu_before_;
    for (const Stream& stream : streams) {
      if (stream.failure) std::rethrow_exception(stream.failure);
      if (stream.runs == 0) continue;
      const std::int64_t elapsed = std::max<std::int64_t>(stream.last_end - begin_, 1);
      block.runs += stream.runs;
      block.service_ns += stream.service_ns;
      block.elapsed_ns = std::max(block.elapsed_ns, elapsed);
      block.cpu_ns = std::max<std::int64_t>(block.cpu_ns - stream.spin_ns, 0);
      // The rate is computed for each stream, so that the time spent waiting for the slowest
      // stream's last run is not counted.
      block.runs_per_s += static_cast<double>(stream.runs) * 1e9 / static_cast<double>(elapsed);
    }
    if (!arrivals_.empty()) {
      block.elapsed_ns = std::max(block.elapsed_ns, least_elapsed_ns_);
      block.unserved = arrivals_.size() - block.runs;
      block.runs_per_s =
          static_cast<double>(block.runs) * 1e9 / static_cast<double>(block.elapsed_ns);
    }
    return block;
  }

  BlockLimits limits_;
  std::vector<std::int64_t> arrivals_;
  Samples samples_;
  std::int64_t least_elapsed_ns_ = 0;
  std::int64_t begin_ = 0;
  std::int64_t cpu_before_ = 0;
  std::atomic<std::size_t> ready_{0};
  std::atomic<bool> started_{false};
  std::atomic<bool> failed_{false};
  std::atomic<std::size_t> next_ticket_{0};
};

}  // namespace ortbench
