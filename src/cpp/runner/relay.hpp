// The device's end of an adb or ssh link. Over one connection, the relay stores files, starts
// workers, and forwards their frames unchanged. docs/architecture.md describes its requests.
#pragma once

#include <string>

namespace ortbench::relay {

// Serves requests until standard input closes or the lease expires with no request. No worker
// outlives the relay.
int serve(const std::string& worker_program);

}  // namespace ortbench::relay
