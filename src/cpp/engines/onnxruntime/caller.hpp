// The base class for calling a session. Each caller has its own input and output buffers.
#pragma once

#include <vector>

#include "engines/onnxruntime/feed.hpp"
#include "engines/onnxruntime/program.hpp"
#include "engines/onnxruntime/session.hpp"

namespace ortbench {

// A call is split into prepare(), run() and finish(), so that a loop can time run() alone.
class Caller {
 public:
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  Caller(Caller&&) = delete;
  Caller& operator=(Caller&&) = delete;
  virtual ~Caller() = default;

  void continue_from(std::size_t set) { next_set_ = set % timed_sets_; }
  // Reserves the last `sets` input sets for probes, so that timed runs skip them.
  void keep_spare(std::size_t sets);

  // Makes this input set the current one, and releases its outputs.
  void select(std::size_t set);

  // Advances to the next input set, and rewrites its contents if `refill` was requested.
  void prepare();
  // Returns once the work is done, including any work on a device.
  [[nodiscard]] virtual ort::Status run() = 0;
  // Releases the outputs that are not reused, and throws if the run failed.
  virtual void finish(ort::Status status) = 0;
  // The parts of a run that this kind of caller can time separately. See Program::part_names.
  [[nodiscard]] virtual std::vector<std::string> part_names() const { return {}; }
  [[nodiscard]] virtual std::int64_t part_ns(std::size_t /*part*/, std::int64_t /*start*/) const {
    return 0;
  }

  // Runs one input set once, with newly allocated outputs. The run reads the latest fed-back state,
  // but does not update it.
  Probe probe(std::size_t set);

  // From now on, each listed output becomes its paired input in the next run. These outputs must
  // not be passed to reuse_outputs().
  void feed_back(const ort::Session& session, const ort::Pairs& outputs_and_inputs);

  // From now on, these outputs stay allocated from one run to the next. With `shared`, all input
  // sets also share the same output tensors, if those are in host memory.
  void reuse_outputs(const std::vector<std::string>& names, bool shared);

 protected:
  struct State {
    std::size_t output = 0;
    std::string input;
    std::vector<std::size_t> places;  // the input's index in each set
    ort::Handle<OrtValue> value;      // null before the first run
  };

  // The session and the sets must outlive the caller.
  Caller(const ort::Session& session, const std::vector<InputSet>& sets, bool refill);

  // Runs once for a probe, and stores the elapsed time in `ns`.
  [[nodiscard]] ort::Status timed_run(std::int64_t& ns);
  // Passes the set's current values to the session.
  virtual void take_inputs(std::size_t set) = 0;
  // Does any other preparation for a run of the current set. It is not timed.
  virtual void get_ready() {}
  // Replaces the current set's value for the state's input with the fed-back value.
  virtual void take_state(const State& state) = 0;
  virtual void release_outputs(std::size_t set) = 0;
  virtual Probe probe_current() = 0;

  OrtSession* session_;
  ort::Handle<OrtRunOptions> options_;
  std::vector<std::vector<Feed>> feeds_;  // one list for each input set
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
