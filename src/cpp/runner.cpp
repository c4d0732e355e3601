// The worker as a plain executable, with no Python.
#include <cstdio>

#include "runner/forks.hpp"
#include "runner/relay.hpp"
#include "runner/worker.hpp"

#ifndef ORTBENCH_VERSION
#define ORTBENCH_VERSION "unreleased"
#endif

int main(int count, char** arguments) {
  if (count == 1) {
    ortbench::Worker worker;
    return ortbench::serve([&worker](std::string_view request) { return worker.handle(request); });
  }
  const std::string_view mode = count == 2 ? arguments[1] : "";
#ifdef __linux__
  if (count == 4 && std::string_view(arguments[1]) == "--forks") {
    return ortbench::serve_forks(arguments[2], arguments[3]);
  }
  if (mode == "--relay") return ortbench::relay::serve(arguments[0]);
#endif
  // The host searches the executable for this text to check its version before sending it to a
  // device.
  std::puts("ortbench-runner version " ORTBENCH_VERSION);
  if (mode == "--version") return 0;
  std::fputs("error: ortbench starts this program; give it to 'ortbench run --runner'\n", stderr);
  return 2;
}
