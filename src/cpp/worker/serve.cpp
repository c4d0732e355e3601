#include "worker/frames.hpp"
#include "worker/worker.hpp"

namespace ortbench {

int serve(const std::function<std::string(std::string_view)>& handle) {
  platform::follow_parent();
  const platform::Channel channel;
  if (!send_frame(channel, Writer().integer("pid", platform::process_id()).buffer())) return 1;
  for (;;) {
    std::string request;
    const Received received = receive_frame(channel, request);
    if (received == Received::kEnd) return 0;
    if (received == Received::kBroken || !send_frame(channel, handle(request))) return 1;
  }
}

}  // namespace ortbench
