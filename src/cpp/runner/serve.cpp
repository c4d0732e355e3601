#include "runner/frames.hpp"
#include "runner/worker.hpp"

namespace ortbench {

int serve(const Handler& handle) {
  platform::follow_parent();
  return serve(platform::Channel(), handle);
}

int serve(const platform::Channel& channel, const Handler& handle) {
  if (!send_frame(channel, Writer().integer("pid", platform::process_id()).buffer())) return 1;
  for (;;) {
    std::string request;
    const Received received = receive_frame(channel, request);
    if (received == Received::kEnd) return 0;
    if (received == Received::kBroken || !send_frame(channel, handle(request))) return 1;
  }
}

}  // namespace ortbench
