// One sample makes an application's recorded calls, in their order, on all of its sessions.
#pragma once

#include "program/program.hpp"
#include "program/slot_call.hpp"

namespace ortbench {

struct RecordedCall {
  const ort::Session* session = nullptr;
  std::size_t session_number = 0;
  std::vector<FeedRecipe> feeds;
  std::vector<std::string> outputs;
};

struct ReplayRecipe {
  std::size_t sessions = 0;
  std::vector<RecordedCall> calls;
  std::vector<std::int64_t> order;      // places in `calls`, of which each may come many times
  std::vector<std::int64_t> pauses_ns;  // before each of those
};

class Replay final : public Program {
 public:
  // A probe's `set` is one of these, or kFirstCall plus a place in `calls`.
  enum Subject : std::uint8_t { kWholePass, kModelsApart, kFirstCall };

  // The recipe and its sessions must outlive the replay.
  Replay(const ReplayRecipe& recipe, bool refill);

  void continue_from(std::size_t /*set*/) override {}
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
  };

  void take_turn(std::size_t place);
  static std::int64_t make(Call& call, std::vector<ort::Handle<OrtValue>>& outputs);

  const ReplayRecipe* recipe_;
  bool refill_;
  std::vector<Call> calls_;
  std::vector<ort::Handle<OrtValue>> latest_outputs_;
  std::vector<std::int64_t> parts_ns_;  // inside each session, and then between the calls
};

}  // namespace ortbench
