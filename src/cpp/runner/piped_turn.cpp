#include "runner/piped_turn.hpp"

#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "runner/frames.hpp"

namespace ortbench {
namespace {

// Waking more often would disturb a block.
constexpr int kWaitMilliseconds = 1000;

// Reads from the descriptor and appends to `bytes` until it holds `size` bytes.
Outcome read_until(std::size_t size, int descriptor, std::int64_t deadline, const Wait& wait,
                   std::string& bytes) {
  std::size_t have = bytes.size();
  bytes.resize(size);
  while (have < size) {
    // Wait once more after the deadline, in case the supervisor itself was suspended until after
    // it.
    const bool is_late = platform::now_ns() > deadline;
    const Waited waited = wait(descriptor, is_late ? kWaitMilliseconds / 20 : kWaitMilliseconds);
    if (waited == Waited::kInterrupted) return Outcome::kInterrupted;
    if (waited == Waited::kNothing) {
      if (is_late) return Outcome::kHung;
      continue;
    }
    const ssize_t done = read(descriptor, bytes.data() + have, size - have);
    if (done < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (done <= 0) return Outcome::kLost;
    have += static_cast<std::size_t>(done);
  }
  return Outcome::kAnswered;
}

}  // namespace

Outcome take_piped_turn(const PipedWorker& worker, const Turn& turn, const Wait& wait,
                        std::string& reply) {
  constexpr std::uint64_t kLargestReply = 1U << 30U;
  const std::int64_t deadline = platform::now_ns() + turn.patience_ns;
  // The pipe is empty and the request is far smaller than its buffer, so one write sends it all.
  const std::string frame = frame_header(turn.request.size()) + turn.request;
  if (write(worker.requests, frame.data(), frame.size()) < 0) return Outcome::kLost;
  kill(worker.pid, SIGCONT);
  std::string header;
  Outcome outcome = read_until(kFrameHeaderSize, worker.replies, deadline, wait, header);
  if (outcome != Outcome::kAnswered) return outcome;
  const std::optional<std::uint64_t> size = framed_size(header);
  if (!size || *size > kLargestReply) return Outcome::kLost;
  outcome = read_until(static_cast<std::size_t>(*size), worker.replies, deadline, wait, reply);
  // Otherwise the worker's idle thread pool would keep spinning during the next side's block.
  if (turn.suspends) kill(worker.pid, SIGSTOP);
  return outcome;
}

}  // namespace ortbench
