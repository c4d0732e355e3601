// One caller of a session, with buffers of its own.
#pragma once

#include <vector>

#include "ort/session.hpp"
#include "program/program.hpp"
#include "tensor/feed.hpp"

namespace ortbench {

using InputSet = std::vector<FeedRecipe>;

// A call has three parts, so that a loop can time the middle one alone.
class Caller {
 public:
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  Caller(Caller&&) = delete;
  Caller& operator=(Caller&&) = delete;
  virtual ~Caller() = default;

  void continue_from(std::size_t set) { next_set_ = set % timed_sets_; }
  // From now on, so many of the last sets are only for probes.
  void keep_spare(std::size_t sets);

  [[nodiscard]] std::size_t current_set() const { return current_; }
  // Makes this set the current one, with none of its outputs allocated.
  void select(std::size_t set);

  // Moves on to the next set, and refills it if asked to.
  void prepare();
  // Returns once the work is done, on a device too.
  [[nodiscard]] virtual ort::Status run() = 0;
  // Releases the outputs that are not reused, and throws if the run failed.
  virtual void finish(ort::Status status) = 0;
  // The parts of a run that this kind of caller can tell apart, as for a program.
  [[nodiscard]] virtual std::vector<std::string> part_names() const { return {}; }
  [[nodiscard]] virtual std::int64_t part_ns(std::size_t /*part*/, std::int64_t /*start*/) const {
    return 0;
  }

  // One run of one set, into fresh outputs. It reads the latest state, and does not advance it.
  Probe probe(std::size_t set);

  // From now on, each of these outputs is that input of the next run. They must not be reused.
  void feed_back(const ort::Session& session, const ort::Pairs& outputs_and_inputs);

  // From now on, these outputs stay allocated from one run to the next. With `shared`,
  // tensors in host memory do so from one set to the next too.
  void reuse_outputs(const std::vector<std::string>& names, bool shared);

 protected:
  struct State {
    std::size_t output = 0;
    std::string input;
    std::vector<std::size_t> places;  // of the input, in each set
    ort::Handle<OrtValue> value;      // none before the first run
  };

  // The session and the sets must outlive the caller.
  Caller(const ort::Session& session, const std::vector<InputSet>& sets, bool refill);

  // One run for a probe, with its time.
  [[nodiscard]] ort::Status timed_run(std::int64_t& ns);
  // Hands the set's present values to the session.
  virtual void take_inputs(std::size_t set) = 0;
  // Does whatever else must come before a run of the current set, outside the sample.
  virtual void get_ready() {}
  // Puts the state in place of the current set's own value for that input.
  virtual void take_state(const State& state) = 0;
  virtual void release_outputs(std::size_t set) = 0;
  virtual Probe probe_current() = 0;

  OrtSession* session_;
  ort::Handle<OrtRunOptions> options_;
  std::vector<std::vector<Feed>> feeds_;  // of each set
  std::vector<const char*> output_names_;
  std::vector<std::size_t> fresh_outputs_;
  std::vector<State> states_;
  std::size_t current_ = 0;
  bool shares_outputs_ = false;

 private:
  void take_states();

  const std::vector<InputSet>* sets_;
  std::size_t timed_sets_;
  std::size_t next_set_ = 0;
  bool refill_;
  std::uint64_t round_ = 0;
};

}  // namespace ortbench
