// Carries out the turns of a round in the order that it is given, while Python sleeps. It holds
// no stopping rule. docs/architecture.md describes the request and the reply.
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

// Gives a worker its turn, and on kAnswered leaves the reply in the second argument.
using TakeTurn = std::function<Outcome(const Turn&, std::string&)>;

// Calls `keep` with each block's reply, to which it adds the side and the time. Returns when the
// order is used up, the round is complete, a side fails or it is interrupted.
Writer supervise(const Reader& request, const TakeTurn& take_turn,
                 const std::function<void(std::string)>& keep);

}  // namespace ortbench
