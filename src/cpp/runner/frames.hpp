// Messages on a channel, each behind a header with its length.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "platform/platform.hpp"

namespace ortbench {

enum class Received : std::uint8_t { kFrame, kEnd, kBroken };

constexpr std::size_t kFrameHeaderSize = 12;
std::string frame_header(std::uint64_t size);
// The size of the message behind a header, or nothing where these bytes are no header.
std::optional<std::uint64_t> framed_size(std::string_view header);

// Returns false once the other end has gone.
bool send_frame(const platform::Channel& channel, const std::string& message);
// Answers whatever is no frame with an error, after which the next frame cannot be found.
Received receive_frame(const platform::Channel& channel, std::string& message);

}  // namespace ortbench
