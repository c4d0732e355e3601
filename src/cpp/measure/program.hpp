// A program is the work that one sample times. Each engine implements it for its own sessions.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runner/message.hpp"

namespace ortbench {

// Null after a successful run. Only the program's engine can interpret any other value.
using RunStatus = void*;

// A run is split into prepare(), run() and finish(), so that a loop can time run() alone.
class Program {
 public:
  Program() = default;
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  Program(Program&&) = delete;
  Program& operator=(Program&&) = delete;
  virtual ~Program() = default;

  // Starts a block at this input set.
  virtual void continue_from(std::size_t set) = 0;
  // Advances to the next input set, and clears the state left by the previous run.
  virtual void prepare() = 0;
  [[nodiscard]] virtual RunStatus run() = 0;
  // Throws if the run failed.
  virtual void finish(RunStatus status) = 0;

  // Runs once outside the timed loop, with newly allocated outputs, and returns the reply to a
  // `probe` request.
  virtual Writer probe(std::size_t set, bool with_contents) = 0;
  // From now on, these outputs stay allocated from one run to the next.
  virtual void reuse_outputs(const std::vector<std::string>& /*names*/, bool /*shared*/) {}

  // The names of a sample's parts, such as the time taken to enqueue the work on a device.
  [[nodiscard]] const std::vector<std::string>& part_names() const { return part_names_; }
  [[nodiscard]] virtual std::int64_t part_ns(std::size_t /*part*/, std::int64_t /*start*/) const {
    return 0;
  }
  // The index of a part, if any, that is inside a run but is not the models' work. The calling
  // thread is busy during it, so it is subtracted from each sample and from the CPU time.
  [[nodiscard]] std::optional<std::size_t> untimed_part() const { return untimed_part_; }
  [[nodiscard]] virtual const char* step_name() const { return "step"; }
  // Returns the time of each decode step or recorded call in the block's last `latest_runs` runs,
  // in the order in which they ran.
  [[nodiscard]] virtual std::vector<std::int64_t> step_times(std::size_t /*latest_runs*/) const {
    return {};
  }

 protected:
  std::vector<std::string> part_names_;
  std::optional<std::size_t> untimed_part_;
};

}  // namespace ortbench
