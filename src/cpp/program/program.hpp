// What one sample times.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ort/settings.hpp"

namespace ortbench {

// One untimed run, into fresh outputs.
struct Probe {
  std::int64_t ns = 0;
  std::vector<ort::Handle<OrtValue>> outputs;  // in host memory
  ort::Sizes facts;                            // whatever else only a run can show
};

// A run has three parts, so that a loop can time the middle one alone.
class Program {
 public:
  Program() = default;
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  Program(Program&&) = delete;
  Program& operator=(Program&&) = delete;
  virtual ~Program() = default;

  // Starts a block, at this set of inputs.
  virtual void continue_from(std::size_t set) = 0;
  // Moves on to the next set of inputs, and resets what the last run left.
  virtual void prepare() = 0;
  [[nodiscard]] virtual ort::Status run() = 0;
  // Throws if the run failed.
  virtual void finish(ort::Status status) { ort::check(status); }

  // The named parts of a sample: each phase, or the time until a device had the work.
  [[nodiscard]] const std::vector<std::string>& part_names() const { return part_names_; }
  [[nodiscard]] virtual std::int64_t part_ns(std::size_t part, std::int64_t start) const = 0;
  // A part that lies within a run, but is no work of the models'. It keeps the caller busy, so it
  // is taken off each sample and off the CPU time.
  [[nodiscard]] std::optional<std::size_t> untimed_part() const { return untimed_part_; }
  [[nodiscard]] virtual const char* step_name() const { return "step"; }
  // The time of each decode step, or each recorded call, in the block's latest runs, run after run.
  [[nodiscard]] virtual std::vector<std::int64_t> step_times(std::size_t /*latest_runs*/) const {
    return {};
  }

  virtual Probe probe(std::size_t set) = 0;
  // From now on, these outputs stay allocated from one run to the next.
  virtual void reuse_outputs(const std::vector<std::string>& /*names*/, bool /*shared*/) {}

 protected:
  std::vector<std::string> part_names_;
  std::optional<std::size_t> untimed_part_;
};

}  // namespace ortbench
