// A program of steps that call one or more sessions over stable buffers.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ort/device_memory.hpp"
#include "program/fixed_caller.hpp"
#include "program/host_caller.hpp"
#include "program/program.hpp"

namespace ortbench {

// Feeds the latest output of a step, which may be the same one, to an input. Until that step has
// run, the input keeps its own value. Of several links to one input, the last that has a value
// wins.
struct Link {
  std::size_t step = 0;
  std::string output;
  std::string input;
};

struct StepRecipe {
  const ort::Session* session = nullptr;
  std::vector<InputSet> sets;
  std::size_t spare_sets = 0;  // so many of the last ones are only for probes
  std::size_t repeat = 1;
  std::string phase;  // under this name, the step's share of each sample is reported
  std::vector<Link> links;
  ort::Pairs feedback;  // each output is an input of the next run; only for a single call
};

class Steps final : public Program {
 public:
  // The recipes, their sessions and the memory must outlive the program. Without device memory,
  // tensors are in host memory.
  Steps(const std::vector<StepRecipe>& recipes, const ort::DeviceMemory* memory, bool refill,
        const std::optional<FixedManner>& fixed = std::nullopt);

  void continue_from(std::size_t set) override;
  void prepare() override;
  [[nodiscard]] ort::Status run() override {
    return only_call_ != nullptr ? only_call_->run() : run_steps();
  }
  void finish(ort::Status status) override;
  [[nodiscard]] std::int64_t part_ns(std::size_t part, std::int64_t start) const override {
    return only_call_ != nullptr ? only_call_->part_ns(part, start) : phase_ns_[part];
  }

  // Returns the last step's outputs.
  Probe probe(std::size_t set) override;
  // Applies to the last step. The others allocate their outputs in each call.
  void reuse_outputs(const std::vector<std::string>& names, bool shared) override;

 private:
  static constexpr std::size_t kNoPhase = SIZE_MAX;

  // A link's value is handed on as it is, with no copy.
  struct Wire {
    std::size_t step = 0;
    std::size_t output = 0;
    std::vector<std::size_t> inputs;  // its place in each set
  };
  struct Step {
    HostCaller* caller = nullptr;
    std::size_t repeat = 1;
    std::size_t phase = kNoPhase;
    std::vector<Wire> wires;
    std::vector<std::size_t> linked_outputs;
    std::vector<ort::Handle<OrtValue>> carried;  // by output
  };

  void add_step(const StepRecipe& recipe, bool refill);
  void connect(const std::vector<StepRecipe>& recipes, std::size_t index);
  void reset_state();
  [[nodiscard]] ort::Status run_steps();
  [[nodiscard]] ort::Status call(Step& step);

  std::vector<std::unique_ptr<Caller>> callers_;
  std::vector<Step> steps_;
  Caller* only_call_ = nullptr;  // where the program is one plain call, which needs no bookkeeping
  std::vector<std::int64_t> phase_ns_;
};

}  // namespace ortbench
