// A program in which one sample replays an application's recorded calls, in their original order,
// across all of its sessions.
#pragma once

#include "engines/onnxruntime/fixed_caller.hpp"
#include "engines/onnxruntime/program.hpp"
#include "engines/onnxruntime/slot_call.hpp"

namespace ortbench {

struct RecordedCall {
  const ort::Session* session = nullptr;
  std::size_t session_number = 0;
  std::vector<FeedRecipe> feeds;
  std::vector<std::string> outputs;
  ort::Pairs run_config;
  std::vector<std::int64_t> adapters;  // indices into ReplayRecipe::adapters
};

struct ReplayRecipe {
  std::size_t sessions = 0;
  std::vector<RecordedCall> calls;
  std::vector<std::int64_t> order;      // indices into `calls`, which may repeat
  std::vector<std::int64_t> pauses_ns;  // the pause before each entry of `order`
  std::vector<InputSet> adapters;       // extra inputs that many calls share
  std::vector<std::int64_t> captured;   // the sessions that capture a graph
};

class Replay final : public SessionProgram {
 public:
  // A probe's `set` selects what to run: the whole pass, each session's calls separately, or a
  // single call, given as kFirstCall plus its index in `calls`.
  enum Subject : std::uint8_t { kWholePass, kModelsApart, kFirstCall };

  // `memories` has a non-null entry for each session that captures a graph. The arguments and the
  // sessions must outlive the replay.
  Replay(const ReplayRecipe& recipe, bool refill,
         const std::vector<std::unique_ptr<ort::DeviceMemory>>& memories, nvidia::Stream* stream);

  void continue_from(std::size_t /*set*/) override { calls_ns_.clear(); }
  [[nodiscard]] const char* step_name() const override { return "call"; }
  [[nodiscard]] std::vector<std::int64_t> step_times(std::size_t latest_runs) const override;
  void prepare() override;
  [[nodiscard]] RunStatus run() override;
  [[nodiscard]] std::int64_t part_ns(std::size_t part, std::int64_t /*start*/) const override {
    return parts_ns_[part];
  }
  // Only the probe of a single call returns outputs.
  Probe run_probe(std::size_t set) override;

 private:
  struct Call {
    const RecordedCall* recipe = nullptr;
    ort::Handle<OrtRunOptions> options;
    std::vector<Feed> feeds;
    std::vector<const char*> input_names;
    std::vector<const char*> output_names;
    std::vector<const OrtValue*> inputs;
    std::vector<OrtValue*> outputs;
    FixedCaller* captured = nullptr;  // if set, it makes the call instead of the fields above
    std::size_t set = 0;              // this call's input set in `captured`
  };
  struct Graph {
    std::vector<InputSet> sets;
    std::unique_ptr<FixedCaller> caller;
  };

  void set_up(Call& call);
  void capture(std::size_t session, const ort::DeviceMemory& memory, nvidia::Stream* stream);
  static Probe probe_call(Call& call);
  void take_turn(std::size_t position);
  static std::int64_t make(Call& call, std::vector<ort::Handle<OrtValue>>& outputs);

  const ReplayRecipe* recipe_;
  bool refill_;
  std::vector<std::vector<Feed>> adapters_;
  std::vector<Graph> graphs_;  // one for each session
  std::vector<Call> calls_;
  std::vector<ort::Handle<OrtValue>> latest_outputs_;
  std::vector<std::int64_t> parts_ns_;  // the time in each session, then the time between calls
  std::vector<std::int64_t> calls_ns_;
};

}  // namespace ortbench
