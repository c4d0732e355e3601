// Calls a session with device buffers at fixed addresses, and does any host-device copies itself. A
// captured graph needs the fixed addresses. The explicit copies let transfers be timed separately
// from the compute.
#pragma once

#include <array>
#include <optional>

#include "engines/onnxruntime/caller.hpp"
#include "engines/onnxruntime/device_memory.hpp"
#include "nvidia/stream.hpp"

namespace ortbench {

struct FixedManner {
  bool copies = false;  // each sample includes the copies to and from the device
  bool is_pinned = false;
  bool captures = false;
  bool flushes_l2 = false;
  nvidia::Stream* stream = nullptr;  // the session's CUDA stream, if we created it
};

class FixedCaller final : public Caller {
 public:
  // `memory` and the stream must also outlive the caller.
  FixedCaller(const ort::Session& session, const ort::DeviceMemory& memory,
              const std::vector<InputSet>& sets, bool refill, const FixedManner& manner);

  [[nodiscard]] ort::Status run() override;
  void finish(ort::Status status) override;
  [[nodiscard]] std::vector<std::string> part_names() const override;
  [[nodiscard]] std::int64_t part_ns(std::size_t part, std::int64_t /*start*/) const override {
    return parts_.at(part);
  }

 private:
  struct Input {
    ort::Handle<OrtValue> on_device;  // null if the session reads this input on the host
    ort::Handle<OrtValue> pinned;
    std::size_t bytes = 0;
  };
  // Input sets with the same shapes share one Buffers, and therefore one captured graph.
  struct Buffers {
    std::vector<Input> inputs;
    std::vector<ort::Handle<OrtValue>> host_outputs;
    ort::Handle<OrtIoBinding> binding;
    ort::Handle<OrtRunOptions> options;
    std::optional<std::size_t> staged_set;
    bool has_outputs = false;
  };

  void take_inputs(std::size_t set) override { buffers_[places_[set]].staged_set.reset(); }
  void get_ready() override;
  void take_state(const State& state) override;
  void release_outputs(std::size_t set) override;
  Probe probe_current() override;

  [[nodiscard]] Buffers make_buffers(const ort::Session& session, const InputSet& set) const;
  void stage(Buffers& buffers);
  void upload(const Buffers& buffers) const;
  // Returns whether any output was on the device.
  bool download(const Buffers& buffers, std::vector<ort::Handle<OrtValue>>& targets,
                OrtAllocator* allocator, bool with_host_outputs) const;
  void mark(nvidia::Stream::Mark mark) const;
  void wait(const Buffers& buffers) const;

  const ort::DeviceMemory* memory_;
  FixedManner manner_;
  OrtAllocator* host_allocator_;
  std::vector<Buffers> buffers_;
  std::vector<std::size_t> places_;  // for each input set, its index in `buffers_`
  std::array<std::int64_t, 4> parts_{};
};

}  // namespace ortbench
