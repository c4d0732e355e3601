// Calls a session whose inputs and outputs stay in device memory, and waits for the device.
#pragma once

#include "engines/onnxruntime/caller.hpp"
#include "engines/onnxruntime/device_memory.hpp"

namespace ortbench {

class DeviceCaller final : public Caller {
 public:
  // `memory` must also outlive the caller.
  DeviceCaller(const ort::Session& session, const ort::DeviceMemory& memory,
               const std::vector<InputSet>& sets, bool refill);

  [[nodiscard]] ort::Status run() override;
  void finish(ort::Status status) override;
  [[nodiscard]] std::vector<std::string> part_names() const override { return {"enqueue"}; }
  [[nodiscard]] std::int64_t part_ns(std::size_t /*part*/, std::int64_t start) const override {
    return submitted_at_ - start;
  }

 private:
  void take_inputs(std::size_t set) override;
  void take_state(const State& state) override;
  void release_outputs(std::size_t set) override;
  Probe probe_current() override;
  void bind_output(std::size_t set, std::size_t index, const OrtMemoryInfo* memory_info);

  const ort::DeviceMemory* memory_;
  std::vector<ort::Handle<OrtIoBinding>> bindings_;  // one for each input set
  std::int64_t submitted_at_ = 0;
};

}  // namespace ortbench
