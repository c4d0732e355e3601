// The worker answers the protocol's requests. It has no stopping rule: the scheduler decides when
// to stop.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engines/engine.hpp"
#include "platform/platform.hpp"

namespace ortbench {

class Worker {
 public:
  // Returns the reply to a request. If the request fails, the reply has an "error" and a "code",
  // and the worker keeps running.
  std::string handle(std::string_view request);

  // Returns the first stream's program, for timing loops outside the C++ core.
  Program& program();

 private:
  Writer dispatch(const Reader& request);
  Writer preload(const Reader& request);
  Writer open(const Reader& request);
  Writer bind(const Reader& request);
  Writer probe(const Reader& request);
  Writer reuse(const Reader& request);
  Writer block(const Reader& request);
  Writer watch_gpu(const Reader& request);
  // Returns the engine. The first request that needs an engine determines which one is created.
  Engine& engine(const Reader& request);

  std::optional<std::uint64_t> layout_;  // the memory layout that a round's workers share
  std::unique_ptr<Engine> engine_;
  Programs streams_;  // these refer to the engine, so they must be destroyed first
  std::vector<std::int64_t> samples_;
  std::vector<std::vector<std::int64_t>> parts_;
};

using Handler = std::function<std::string(std::string_view)>;

// Sends a greeting with the process id on standard output, then answers requests from standard
// input until it closes. Returns the exit status.
int serve(const Handler& handle);
int serve(const platform::Channel& channel, const Handler& handle);

}  // namespace ortbench
