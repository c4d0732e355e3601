// A program in which one sample is one call of one session.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engines/onnxruntime/device_memory.hpp"
#include "engines/onnxruntime/fixed_caller.hpp"
#include "engines/onnxruntime/program.hpp"

namespace ortbench {

struct SingleCallRecipe {
  const ort::Session* session = nullptr;
  std::vector<InputSet> sets;
  std::size_t spare_sets = 0;  // the number of sets, at the end, that only probes use
  ort::Pairs feedback;         // (output, input) pairs, fed back into the next run
};

class SingleCall final : public SessionProgram {
 public:
  // The recipe, its session and the memory must outlive the program. Without device memory,
  // tensors are in host memory.
  SingleCall(const SingleCallRecipe& recipe, const ort::DeviceMemory* memory, bool refill,
             const std::optional<FixedManner>& fixed);

  void continue_from(std::size_t set) override { caller_->continue_from(set); }
  void prepare() override { caller_->prepare(); }
  [[nodiscard]] RunStatus run() override { return caller_->run(); }
  void finish(RunStatus status) override { caller_->finish(static_cast<ort::Status>(status)); }
  [[nodiscard]] std::int64_t part_ns(std::size_t part, std::int64_t start) const override {
    return caller_->part_ns(part, start);
  }
  void reuse_outputs(const std::vector<std::string>& names, bool shared) override {
    caller_->reuse_outputs(names, shared);
  }

 private:
  Probe run_probe(std::size_t set) override { return caller_->probe(set); }

  std::unique_ptr<Caller> caller_;
};

}  // namespace ortbench
