// A call whose inputs and outputs lie in slots, so that values pass between calls with no copy.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ort/device_memory.hpp"
#include "tensor/feed.hpp"

namespace ortbench {

struct Slot {
  // The value that a call reads: the latest output, or else the one that a run starts from.
  [[nodiscard]] OrtValue* value() const { return latest ? latest.get() : start.get(); }

  ort::Handle<OrtValue> start;
  ort::Handle<OrtValue> latest;
  bool is_shared = false;     // a call writes into `start` itself
  bool is_read_here = false;  // so it must be in host memory
  bool is_on_device = false;  // of `latest`
};

struct SlotPort {
  std::string name;
  std::size_t slot = 0;
};

struct CallRecipe {
  const ort::Session* session = nullptr;
  std::size_t session_number = 0;
  std::vector<SlotPort> inputs;
  std::vector<SlotPort> outputs;  // any others are not fetched
};

class SlotCall {
 public:
  // With device memory, outputs stay on the device. Both arguments must outlive the call.
  SlotCall(const CallRecipe& recipe, const ort::DeviceMemory* memory);

  // Returns the time inside ONNX Runtime, once the work is done. Throws if the run fails.
  std::int64_t run(std::vector<Slot>& slots);

  [[nodiscard]] const CallRecipe& recipe() const { return *recipe_; }
  // Where the output at this place of the recipe lies on the device.
  [[nodiscard]] const OrtMemoryInfo* memory_of(std::size_t output) const;

 private:
  std::int64_t run_on_host(std::vector<Slot>& slots);
  std::int64_t run_on_device(std::vector<Slot>& slots);

  const CallRecipe* recipe_;
  const ort::DeviceMemory* memory_;
  ort::Handle<OrtRunOptions> options_;
  ort::Handle<OrtIoBinding> binding_;
  std::vector<const char*> input_names_;
  std::vector<const char*> output_names_;
  std::vector<std::size_t> output_places_;  // among the session's outputs
  std::vector<const OrtValue*> inputs_;
  std::vector<OrtValue*> outputs_;
};

}  // namespace ortbench
