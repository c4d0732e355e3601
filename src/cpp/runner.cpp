// The worker as a plain executable, with no Python.
#include <cstdio>

#include "relay/relay.hpp"
#include "worker/worker.hpp"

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
  if (mode == "--relay") return ortbench::relay::serve(arguments[0]);
#endif
  // The host looks for this text in the file, before it sends it anywhere.
  std::puts("ortbench-runner version " ORTBENCH_VERSION);
  if (mode == "--version") return 0;
  std::fputs("error: ortbench starts this program; give it to 'ortbench run --runner'\n", stderr);
  return 2;
}
