// The device's end of an adb or ssh link. Over one connection it stores files, starts workers,
// and carries their frames unchanged; docs/architecture.md describes its requests.
#pragma once

#include <string>

namespace ortbench::relay {

// Serves until standard input closes or falls silent. No worker outlives it.
int serve(const std::string& worker_program);

}  // namespace ortbench::relay
