#include "ort/environment.hpp"

namespace ortbench::ort {

// Warnings are off because some are logged in every run, inside the sample.
Environment::Environment()
    : environment_(create<OrtEnv>(api().CreateEnv, LogLevel::kError, "ortbench")) {
  check(api().DisableTelemetryEvents(handle()));
}

}  // namespace ortbench::ort
