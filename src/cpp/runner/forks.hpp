// Serves short-lived workers one after another, each forked once the runtime is loaded. Linux only.
#pragma once

#include <string>

namespace ortbench {

// Each fork uses our own pipes, and the request `retire` ends it and starts the next. If a fork
// ends in any other way, so do we, with the same status.
int serve_forks(const std::string& library);

}  // namespace ortbench
