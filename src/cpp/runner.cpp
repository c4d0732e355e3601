// The worker as a plain executable, with no Python.
#include "worker/worker.hpp"

int main() {
  ortbench::Worker worker;
  return ortbench::serve([&worker](std::string_view request) { return worker.handle(request); });
}
