// A session call whose inputs and outputs are held in slots, so that values pass between calls
// without being copied.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engines/onnxruntime/device_memory.hpp"
#include "engines/onnxruntime/feed.hpp"

namespace ortbench {

struct Slot {
  // Returns the value that a call reads: the latest output, or the initial value if there is none.
  [[nodiscard]] OrtValue* value() const { return latest ? latest.get() : start.get(); }

  ort::Handle<OrtValue> start;
  ort::Handle<OrtValue> latest;
  bool is_shared = false;     // calls write their output in place, into `start`
  bool is_read_here = false;  // our code reads the value, so it must be in host memory
  bool is_on_device = false;  // whether `latest` is in device memory
};

struct SlotPort {
  std::string name;
  std::size_t slot = 0;
};

struct CallRecipe {
  const ort::Session* session = nullptr;
  std::size_t session_number = 0;
  std::vector<SlotPort> inputs;
  std::vector<SlotPort> outputs;  // the session's other outputs are not fetched
};

class SlotCall {
 public:
  // With device memory, outputs stay on the device. Both arguments must outlive the call.
  SlotCall(const CallRecipe& recipe, const ort::DeviceMemory* memory);

  // Runs the call, waits for it, and returns the time spent in ONNX Runtime. Throws if it fails.
  std::int64_t run(std::vector<Slot>& slots);

  [[nodiscard]] const CallRecipe& recipe() const { return *recipe_; }
  // Returns the memory location of the output that has this index in the recipe.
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
  std::vector<std::size_t> output_places_;  // indices into the session's outputs
  std::vector<const OrtValue*> inputs_;
  std::vector<OrtValue*> outputs_;
};

}  // namespace ortbench
