#include "runner/frames.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "runner/message.hpp"

namespace ortbench {
namespace {

// The last character is the protocol's version.
constexpr std::string_view kMagic = "OBN1";

}  // namespace

std::string frame_header(std::uint64_t size) {
  return std::string(kMagic).append(reinterpret_cast<const char*>(&size), sizeof size);
}

std::optional<std::uint64_t> framed_size(std::string_view header) {
  if (header.size() < kFrameHeaderSize || header.substr(0, kMagic.size()) != kMagic) {
    return std::nullopt;
  }
  std::uint64_t size = 0;
  std::memcpy(&size, header.data() + kMagic.size(), sizeof size);
  return size;
}

bool send_frame(const platform::Channel& channel, const std::string& message) {
  // A small frame is sent in one write, so that the reader wakes up only once.
  constexpr std::size_t kSmallFrameBytes = 1U << 16U;
  std::string first_write = frame_header(message.size());
  const std::size_t bytes_with_header = message.size() < kSmallFrameBytes ? message.size() : 0;
  first_write.append(message, 0, bytes_with_header);
  return channel.write(first_write.data(), first_write.size()) &&
         channel.write(message.data() + bytes_with_header, message.size() - bytes_with_header);
}

Received receive_frame(const platform::Channel& channel, std::string& message) {
  std::array<char, kFrameHeaderSize> header{};
  if (!channel.read(header.data(), header.size())) return Received::kEnd;
  const std::optional<std::uint64_t> announced = framed_size({header.data(), header.size()});
  if (!announced) {
    send_frame(channel, Writer().bytes("error", "malformed request: not a frame").buffer());
    return Received::kBroken;
  }
  const std::uint64_t size = *announced;
  // The buffer grows as data arrives, so a bogus length cannot force a huge allocation.
  constexpr std::uint64_t kChunkBytes = 1U << 24U;
  // Reserving touches no page. Growing would leave earlier buffers in the heap, as resident memory.
  constexpr std::uint64_t kMostReservedBytes = 1U << 30U;
  message.reserve(static_cast<std::size_t>(std::min(size, kMostReservedBytes)));
  for (message.clear(); message.size() < size;) {
    const std::size_t have = message.size();
    message.resize(have + static_cast<std::size_t>(std::min(size - have, kChunkBytes)));
    if (!channel.read(message.data() + have, message.size() - have)) return Received::kBroken;
  }
  return Received::kFrame;
}

}  // namespace ortbench
