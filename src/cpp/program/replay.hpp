// One sample makes an application's recorded calls, in their order, on all of its sessions.
#pragma once

#include "program/fixed_caller.hpp"
#include "program/program.hpp"
#include "program/slot_call.hpp"

namespace ortbench {

struct RecordedCall {
  const ort::Session* session = nullptr;
  std::size_t session_number = 0;
  std::vector<FeedRecipe> feeds;
  std::vector<std::string> outputs;
  ort::Pairs run_config;
  std::vector<std::int64_t> adapters;  // places in the recipe's
};

struct ReplayRecipe {
  std::size_t sessions = 0;
  std::vector<RecordedCall> calls;
  std::vector<std::int64_t> order;      // places in `calls`, of which each may come many times
  std::vector<std::int64_t> pauses_ns;  // before each of those
  std::vector<InputSet> adapters;       // further inputs, which many calls share
  std::vector<std::int64_t> captured;   // the sessions that capture a graph
};

class Replay final : public Program {
 public:
  // A probe's `set` is one of these, or kFirstCall plus a place in `calls`.
  enum Subject : std::uint8_t { kWholePass, kModelsApart, kFirstCall };

  // `memories` has one for each session that captures a graph. The arguments and the sessions must
  // outlive the replay.
  Replay(const ReplayRecipe& recipe, bool refill,
         const std::vector<std::unique_ptr<ort::DeviceMemory>>& memories, nvidia::Stream* stream);

  void continue_from(std::size_t /*set*/) override { calls_ns_.clear(); }
  [[nodiscard]] const char* step_name() const override { return "call"; }
  [[nodiscard]] std::vector<std::int64_t> step_times(std::size_t latest_runs) const override;
  void prepare() override;
  [[nodiscard]] ort::Status run() override;
  [[nodiscard]] std::int64_t part_ns(std::size_t part, std::int64_t /*start*/) const override {
    return parts_ns_[part];
  }
  // Only the probe of a single call returns outputs.
  Probe probe(std::size_t set) override;

 private:
  struct Call {
    const RecordedCall* recipe = nullptr;
    ort::Handle<OrtRunOptions> options;
    std::vector<Feed> feeds;
    std::vector<const char*> input_names;
    std::vector<const char*> output_names;
    std::vector<const OrtValue*> inputs;
    std::vector<OrtValue*> outputs;
    FixedCaller* captured = nullptr;  // makes the call in place of the fields above
    std::size_t set = 0;              // of that caller
  };
  struct Graph {
    std::vector<InputSet> sets;
    std::unique_ptr<FixedCaller> caller;
  };

  void set_up(Call& call);
  void capture(std::size_t session, const ort::DeviceMemory& memory, nvidia::Stream* stream);
  static Probe probe_call(Call& call);
  void take_turn(std::size_t place);
  static std::int64_t make(Call& call, std::vector<ort::Handle<OrtValue>>& outputs);

  const ReplayRecipe* recipe_;
  bool refill_;
  std::vector<std::vector<Feed>> adapters_;
  std::vector<Graph> graphs_;  // of each session
  std::vector<Call> calls_;
  std::vector<ort::Handle<OrtValue>> latest_outputs_;
  std::vector<std::int64_t> parts_ns_;  // inside each session, and then between the calls
  std::vector<std::int64_t> calls_ns_;
};

}  // namespace ortbench
