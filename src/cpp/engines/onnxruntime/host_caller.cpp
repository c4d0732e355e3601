#include "engines/onnxruntime/host_caller.hpp"

#include <utility>

namespace ortbench {
namespace {

void release(OrtValue*& value) {
  if (value != nullptr) ort::api().ReleaseValue(std::exchange(value, nullptr));
}

}  // namespace

HostCaller::HostCaller(const ort::Session& session, const std::vector<InputSet>& sets, bool refill)
    : Caller(session, sets, refill), run_(ort::api().Run), arguments_(sets.size()) {
  for (std::size_t set = 0; set < sets.size(); ++set) {
    Arguments& arguments = arguments_[set];
    // ONNX Runtime may look at the arrays even when the model has no inputs.
    arguments.names.reserve(1);
    arguments.inputs.reserve(1);
    for (const Feed& feed : feeds_[set]) arguments.names.push_back(feed.name().c_str());
    arguments.inputs.resize(arguments.names.size());
    arguments.outputs.resize(output_names_.size());
    take_inputs(set);
  }
}

HostCaller::~HostCaller() {
  for (std::size_t set = 0; set < arguments_.size(); ++set) release_outputs(set);
}

ort::Status HostCaller::run() {
  Arguments& arguments = arguments_[current_];
  return run_(session_, options_.get(), arguments.names.data(), arguments.inputs.data(),
              arguments.inputs.size(), output_names_.data(), output_names_.size(),
              outputs_of(current_).data());
}

void HostCaller::finish(ort::Status status) {
  if (status == nullptr) {
    for (State& state : states_) {
      state.value.reset(std::exchange(outputs_of(current_)[state.output], nullptr));
    }
  }
  for (const std::size_t index : fresh_outputs_) release(outputs_of(current_)[index]);
  ort::check(status);
}

void HostCaller::take_inputs(std::size_t set) {
  for (std::size_t i = 0; i < feeds_[set].size(); ++i) {
    arguments_[set].inputs[i] = feeds_[set][i].value();
  }
}

void HostCaller::release_outputs(std::size_t set) {
  for (OrtValue*& output : outputs_of(set)) release(output);
}

Probe HostCaller::probe_current() {
  Probe result;
  const ort::Status status = timed_run(result.ns);
  result.outputs.reserve(output_names_.size());
  for (OrtValue*& output : outputs_of(current_)) {
    result.outputs.emplace_back(std::exchange(output, nullptr));
  }
  ort::check(status);
  return result;
}

}  // namespace ortbench
