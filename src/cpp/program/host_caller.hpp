// Calls Run with tensors in host memory. On a device, Run copies them there and back.
#pragma once

#include <utility>

#include "program/caller.hpp"

namespace ortbench {

class HostCaller final : public Caller {
 public:
  HostCaller(const ort::Session& session, const std::vector<InputSet>& sets, bool refill);
  ~HostCaller() override;

  [[nodiscard]] ort::Status run() override;
  void finish(ort::Status status) override;

  // These act on the current set. A replaced input must live until it is restored or replaced.
  void replace_input(std::size_t index, const OrtValue* value) {
    arguments_[current_].inputs[index] = value;
  }
  void restore_inputs() { take_inputs(current_); }
  ort::Handle<OrtValue> take_output(std::size_t index) {
    return ort::Handle<OrtValue>(std::exchange(outputs_of(current_)[index], nullptr));
  }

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
    replace_input(state.places[current_], state.value.get());
  }
  void release_outputs(std::size_t set) override;
  Probe probe_current() override;

  decltype(ort::Api::Run) run_;
  std::vector<Arguments> arguments_;  // of each set
};

}  // namespace ortbench
