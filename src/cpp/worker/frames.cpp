#include "worker/frames.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "worker/message.hpp"

namespace ortbench {
namespace {

// The last character is the protocol's version.
constexpr std::string_view kMagic = "OBN1";
using Header = std::array<char, kMagic.size() + sizeof(std::uint64_t)>;

}  // namespace

bool send_frame(const platform::Channel& channel, const std::string& message) {
  Header header{};
  const std::uint64_t size = message.size();
  kMagic.copy(header.data(), kMagic.size());
  std::memcpy(header.data() + kMagic.size(), &size, sizeof size);
  return channel.write(header.data(), header.size()) &&
         channel.write(message.data(), message.size());
}

Received receive_frame(const platform::Channel& channel, std::string& message) {
  Header header{};
  if (!channel.read(header.data(), header.size())) return Received::kEnd;
  if (std::string_view(header.data(), kMagic.size()) != kMagic) {
    send_frame(channel, Writer().bytes("error", "malformed request: not a frame").buffer());
    return Received::kBroken;
  }
  std::uint64_t size = 0;
  std::memcpy(&size, header.data() + kMagic.size(), sizeof size);
  // The message grows with what arrives, so a false length cannot claim memory.
  constexpr std::uint64_t kStep = 1U << 24U;
  for (message.clear(); message.size() < size;) {
    const std::size_t have = message.size();
    message.resize(have + static_cast<std::size_t>(std::min(size - have, kStep)));
    if (!channel.read(message.data() + have, message.size() - have)) return Received::kBroken;
  }
  return Received::kFrame;
}

}  // namespace ortbench
