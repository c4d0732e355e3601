// Answers the protocol's requests. It holds no stopping rule: the scheduler decides.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "program/program.hpp"
#include "runner/codec.hpp"

namespace ortbench {

class Worker {
 public:
  // A request that fails is answered with an "error" and its "code", and the worker goes on.
  std::string handle(std::string_view request);

  // The first stream's program, for loops that live outside the core.
  Program& program();

 private:
  Writer dispatch(const Reader& request);
  Writer preload(const Reader& request);
  Writer providers(const Reader& request);
  Writer compile(const Reader& request);
  Writer open(const Reader& request);
  Writer bind(const Reader& request);
  Writer probe(const Reader& request);
  Writer reuse(const Reader& request);
  Writer block(const Reader& request);
  Writer watch_gpu(const Reader& request);
  std::optional<FixedManner> fixed_manner(const Reader& request);
  [[nodiscard]] const ort::Session& session() const;

  std::optional<std::uint64_t> layout_;  // the workers of a round share it
  // Each member refers to those above it.
  std::optional<nvidia::Stream> cuda_stream_;
  std::unique_ptr<ort::Environment> environment_;
  Sessions sessions_;
  std::vector<std::unique_ptr<ort::DeviceMemory>> memories_;  // of each session, if resident
  GenerationRecipe generation_;
  ReplayRecipe replay_;
  std::vector<StepRecipe> steps_;
  std::vector<std::unique_ptr<Program>> streams_;
  bool has_captured_ = false;
  std::vector<std::int64_t> samples_;
  std::vector<std::vector<std::int64_t>> parts_;
};

using Handler = std::function<std::string(std::string_view)>;

// Greets on standard output, then answers requests from standard input until it closes.
// Returns the exit status.
int serve(const Handler& handle);
int serve(const platform::Channel& channel, const Handler& handle);

}  // namespace ortbench
