// Calls Run with tensors in host memory. If the model runs on a device, Run does the copies.
#pragma once

#include "engines/onnxruntime/caller.hpp"

namespace ortbench {

class HostCaller final : public Caller {
 public:
  HostCaller(const ort::Session& session, const std::vector<InputSet>& sets, bool refill);
  ~HostCaller() override;

  [[nodiscard]] ort::Status run() override;
  void finish(ort::Status status) override;

 private:
  struct Arguments {
    std::vector<const char*> names;
    std::vector<const OrtValue*> inputs;
    std::vector<OrtValue*> outputs;
  };

  std::vector<OrtValue*>& outputs_of(std::size_t set) {
    return arguments_[shares_outputs_ ? 0 : set].outputs;
  }
  void take_inputs(std::size_t set) override;
  void take_state(const State& state) override {
    arguments_[current_].inputs[state.places[current_]] = state.value.get();
  }
  void release_outputs(std::size_t set) override;
  Probe probe_current() override;

  decltype(ort::Api::Run) run_;
  std::vector<Arguments> arguments_;  // one for each input set
};

}  // namespace ortbench
