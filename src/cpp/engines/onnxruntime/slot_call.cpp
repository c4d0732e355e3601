#include "engines/onnxruntime/slot_call.hpp"

#include <stdexcept>

namespace ortbench {

using ort::api;
using ort::check;

SlotCall::SlotCall(const CallRecipe& recipe, const ort::DeviceMemory* memory)
    : recipe_(&recipe),
      memory_(memory),
      options_(recipe.session->make_run_options()),
      inputs_(recipe.inputs.size()),
      outputs_(recipe.outputs.size()) {
  if (inputs_.empty() || outputs_.empty()) {
    throw std::invalid_argument("a call needs an input and an output");
  }
  for (const SlotPort& input : recipe.inputs) input_names_.push_back(input.name.c_str());
  for (const SlotPort& output : recipe.outputs) {
    output_names_.push_back(output.name.c_str());
    output_places_.push_back(ort::place_of(recipe.session->outputs(), output.name));
  }
  if (memory != nullptr) {
    binding_ = ort::create<OrtIoBinding>(api().CreateIoBinding, recipe.session->handle());
  }
}

const OrtMemoryInfo* SlotCall::memory_of(std::size_t output) const {
  return memory_->of_output(output_places_[output]);
}

std::int64_t SlotCall::run(std::vector<Slot>& slots) {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    inputs_[i] = slots[recipe_->inputs[i].slot].value();
    if (inputs_[i] == nullptr) {
      throw std::invalid_argument("input '" + recipe_->inputs[i].name + "' has no value yet");
    }
  }
  return binding_ ? run_on_device(slots) : run_on_host(slots);
}

std::int64_t SlotCall::run_on_host(std::vector<Slot>& slots) {
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const Slot& slot = slots[recipe_->outputs[i].slot];
    outputs_[i] = slot.is_shared ? slot.start.get() : nullptr;
  }
  const std::int64_t start = platform::now_ns();
  const ort::Status status =
      api().Run(recipe_->session->handle(), options_.get(), input_names_.data(), inputs_.data(),
                inputs_.size(), output_names_.data(), outputs_.size(), outputs_.data());
  const std::int64_t ns = platform::now_ns() - start;
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    Slot& slot = slots[recipe_->outputs[i].slot];
    if (!slot.is_shared) slot.latest.reset(outputs_[i]);
  }
  check(status);
  return ns;
}

// Binding an input copies it if it is on the host, but not if it is already on the device.
std::int64_t SlotCall::run_on_device(std::vector<Slot>& slots) {
  const std::int64_t start = platform::now_ns();
  OrtIoBinding* binding = binding_.get();
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    check(api().BindInput(binding, input_names_[i], inputs_[i]));
  }
  bool copies_to_host = false;  // such a copy also waits for the device
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    Slot& slot = slots[recipe_->outputs[i].slot];
    const OrtMemoryInfo* location = slot.is_read_here ? memory_->host() : memory_of(i);
    slot.is_on_device = ort::is_on_device(location);
    check(slot.is_shared ? api().BindOutput(binding, output_names_[i], slot.start.get())
                         : api().BindOutputToDevice(binding, output_names_[i], location));
    copies_to_host = copies_to_host || slot.is_read_here;
  }
  // On CUDA, binding and running each wait for their own work. Synchronising would wait for the
  // whole device again.
  if (!memory_->is_cuda()) check(api().SynchronizeBoundInputs(binding));
  check(api().RunWithBinding(recipe_->session->handle(), options_.get(), binding));
  if (!memory_->is_cuda())
    check(copies_to_host ? api().SynchronizeBoundOutputs(binding) : memory_->wait(binding));
  std::vector<ort::Handle<OrtValue>> values = ort::bound_outputs(binding);
  const std::int64_t ns = platform::now_ns() - start;
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    Slot& slot = slots[recipe_->outputs[i].slot];
    if (!slot.is_shared) slot.latest = std::move(values.at(i));
  }
  return ns;
}

}  // namespace ortbench
