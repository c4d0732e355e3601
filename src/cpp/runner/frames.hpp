// Message framing: each message on a channel is preceded by a header that gives its length.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "platform/platform.hpp"

namespace ortbench {

enum class Received : std::uint8_t { kFrame, kEnd, kBroken };

constexpr std::size_t kFrameHeaderSize = 12;
std::string frame_header(std::uint64_t size);
// Returns the message size that a header announces, or nullopt if the bytes are not a valid header.
std::optional<std::uint64_t> framed_size(std::string_view header);

// Returns false once the other end has closed.
bool send_frame(const platform::Channel& channel, const std::string& message);
// Reads one frame into `message`. If the input is not a frame, sends an error reply and returns
// kBroken, since the start of the next frame can no longer be found.
Received receive_frame(const platform::Channel& channel, std::string& message);

}  // namespace ortbench
