#include "engines/onnxruntime/device_caller.hpp"

namespace ortbench {

using ort::api;
using ort::check;

DeviceCaller::DeviceCaller(const ort::Session& session, const ort::DeviceMemory& memory,
                           const std::vector<InputSet>& sets, bool refill)
    : Caller(session, sets, refill), memory_(&memory) {
  for (std::size_t set = 0; set < sets.size(); ++set) {
    bindings_.push_back(ort::create<OrtIoBinding>(api().CreateIoBinding, session_));
    release_outputs(set);
    take_inputs(set);
  }
}

ort::Status DeviceCaller::run() {
  OrtIoBinding* binding = bindings_[current_].get();
  const ort::Status status = api().RunWithBinding(session_, options_.get(), binding);
  submitted_at_ = platform::now_ns();
  return status != nullptr ? status : memory_->wait(binding);
}

void DeviceCaller::finish(ort::Status status) {
  check(status);
  if (!states_.empty()) {
    std::vector<ort::Handle<OrtValue>> outputs = ort::bound_outputs(bindings_[current_].get());
    for (State& state : states_) state.value = std::move(outputs.at(state.output));
  }
  for (const std::size_t index : fresh_outputs_) {
    bind_output(current_, index, memory_->of_output(index));
  }
}

// Binding an input copies it to the device that reads it.
void DeviceCaller::take_inputs(std::size_t set) {
  OrtIoBinding* binding = bindings_[set].get();
  for (const Feed& feed : feeds_[set]) {
    check(api().BindInput(binding, feed.name().c_str(), feed.value()));
  }
  check(api().SynchronizeBoundInputs(binding));
  check(memory_->wait(binding));
}

void DeviceCaller::take_state(const State& state) {
  check(api().BindInput(bindings_[current_].get(), state.input.c_str(), state.value.get()));
}

// A binding reuses an output's buffer from run to run, unless the output is bound again.
void DeviceCaller::bind_output(std::size_t set, std::size_t index,
                               const OrtMemoryInfo* memory_info) {
  check(api().BindOutputToDevice(bindings_[set].get(), output_names_[index], memory_info));
}

void DeviceCaller::release_outputs(std::size_t set) {
  for (std::size_t i = 0; i < output_names_.size(); ++i) bind_output(set, i, memory_->of_output(i));
}

// A run is the only way to copy to the host that works on every provider, so a second run fetches
// the outputs.
Probe DeviceCaller::probe_current() {
  Probe result;
  check(timed_run(result.ns));
  for (std::size_t i = 0; i < output_names_.size(); ++i) bind_output(current_, i, memory_->host());
  check(run());
  result.outputs = ort::bound_outputs(bindings_[current_].get());
  release_outputs(current_);
  return result;
}

}  // namespace ortbench
