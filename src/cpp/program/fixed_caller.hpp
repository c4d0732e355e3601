// Calls a session over device buffers whose addresses never change, and makes any copies itself.
// A captured graph needs the first, and timing the copies apart from the compute needs the second.
#pragma once

#include <array>
#include <optional>

#include "nvidia/stream.hpp"
#include "ort/device_memory.hpp"
#include "program/caller.hpp"

namespace ortbench {

struct FixedManner {
  bool copies = false;  // each sample holds the copies in and out
  bool is_pinned = false;
  bool captures = false;
  bool flushes_l2 = false;
  nvidia::Stream* stream = nullptr;  // the one that the session works on, where that is ours
};

class FixedCaller final : public Caller {
 public:
  // The memory and the stream too must outlive the caller.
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
    ort::Handle<OrtValue> on_device;  // none where the session reads it on the host
    ort::Handle<OrtValue> pinned;
    std::size_t bytes = 0;
  };
  // The sets of inputs that have the same shapes share these, and so share one graph.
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
  std::vector<std::size_t> places_;  // of each set's buffers
  std::array<std::int64_t, 4> parts_{};
};

}  // namespace ortbench
