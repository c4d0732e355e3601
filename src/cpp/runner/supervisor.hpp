// The supervisor runs a round's turns in a given order while Python sleeps. It has no stopping rule
// of its own. docs/architecture.md describes the request and the reply.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runner/message.hpp"

namespace ortbench {

enum class Outcome : std::uint8_t { kAnswered, kLost, kHung, kInterrupted };

struct Turn {
  std::int64_t worker = 0;
  std::string request;
  std::int64_t patience_ns = 0;
  bool suspends = false;  // the worker is suspended outside its turns
};

// Runs one turn of a worker. On kAnswered, the second argument holds the worker's reply.
using TakeTurn = std::function<Outcome(const Turn&, std::string&)>;

// Calls `keep` with each block's reply, after adding the side and a timestamp to it. Returns when
// all turns in the order have run, the round is complete, a side fails, or a turn is interrupted.
Writer supervise(const Reader& request, const TakeTurn& take_turn,
                 const std::function<void(std::string)>& keep);

}  // namespace ortbench
