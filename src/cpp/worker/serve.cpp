#include <algorithm>
#include <array>
#include <cstring>

#include "platform/platform.hpp"
#include "worker/worker.hpp"

namespace ortbench {
namespace {

// The last character is the protocol's version.
constexpr std::string_view kMagic = "OBN1";
using Header = std::array<char, kMagic.size() + sizeof(std::uint64_t)>;

bool send(const platform::Channel& channel, const std::string& message) {
  Header header{};
  const std::uint64_t size = message.size();
  kMagic.copy(header.data(), kMagic.size());
  std::memcpy(header.data() + kMagic.size(), &size, sizeof size);
  return channel.write(header.data(), header.size()) &&
         channel.write(message.data(), message.size());
}

// Grows with what arrives, so a false length cannot claim memory.
bool receive(const platform::Channel& channel, std::uint64_t size, std::string& message) {
  constexpr std::uint64_t kStep = 1U << 24U;
  while (message.size() < size) {
    const std::size_t have = message.size();
    message.resize(have + static_cast<std::size_t>(std::min(size - have, kStep)));
    if (!channel.read(message.data() + have, message.size() - have)) return false;
  }
  return true;
}

}  // namespace

int serve(const std::function<std::string(std::string_view)>& handle) {
  platform::follow_parent();
  const platform::Channel channel;
  if (!send(channel, Writer().integer("pid", platform::process_id()).buffer())) return 1;
  for (Header header{}; channel.read(header.data(), header.size());) {
    if (std::string_view(header.data(), kMagic.size()) != kMagic) {
      send(channel, Writer().bytes("error", "malformed request: not a frame").buffer());
      return 1;  // the next frame's start cannot be found
    }
    std::uint64_t size = 0;
    std::memcpy(&size, header.data() + kMagic.size(), sizeof size);
    std::string request;
    if (!receive(channel, size, request) || !send(channel, handle(request))) return 1;
  }
  return 0;
}

}  // namespace ortbench
