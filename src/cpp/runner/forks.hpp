// A fork server: it loads the runtime once, and then forks short-lived workers one after another.
// Linux only.
#pragma once

#include <string>

namespace ortbench {

// Each fork uses this process's pipes. The `retire` request ends the current fork and starts the
// next. If a fork ends in any other way, this process ends with the same status.
int serve_forks(const std::string& engine, const std::string& library);

}  // namespace ortbench
