// The interface between the worker and an inference library. The timed loop is not part of it: all
// engines share the worker's loop.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "measure/program.hpp"
#include "runner/message.hpp"

namespace ortbench {

using Programs = std::vector<std::unique_ptr<Program>>;

// Each method answers the request of the same name, which docs/architecture.md describes. The
// worker destroys its programs before it calls `open` or `bind`, so those methods may free anything
// that the programs refer to.
class Engine {
 public:
  Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  Engine(Engine&&) = delete;
  Engine& operator=(Engine&&) = delete;
  virtual ~Engine() = default;

  // Loads the library. Its time is part of a cold start, and not of the model's load.
  virtual Writer preload(const Reader& request) = 0;
  // Loads a model, and describes its inputs and outputs.
  virtual Writer open(const Reader& request) = 0;
  // Makes one program for each stream.
  virtual Programs bind(const Reader& request, std::size_t streams) = 0;
  // Answers a request that is specific to this engine. Returns nullopt for an unknown operation.
  virtual std::optional<Writer> answer(const std::string& /*operation*/,
                                       const Reader& /*request*/) {
    return std::nullopt;
  }
};

// An empty name gives the default engine.
std::unique_ptr<Engine> make_engine(const std::string& name);

}  // namespace ortbench
