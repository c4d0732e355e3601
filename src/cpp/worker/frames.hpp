// Messages on a channel, each behind a header with its length.
#pragma once

#include <string>

#include "platform/platform.hpp"

namespace ortbench {

enum class Received : std::uint8_t { kFrame, kEnd, kBroken };

// Returns false once the other end has gone.
bool send_frame(const platform::Channel& channel, const std::string& message);
// Answers whatever is no frame with an error, after which the next frame cannot be found.
Received receive_frame(const platform::Channel& channel, std::string& message);

}  // namespace ortbench
