#include "engines/onnxruntime/caller.hpp"

#include <algorithm>
#include <stdexcept>

namespace ortbench {

Caller::Caller(const ort::Session& session, const std::vector<InputSet>& sets, bool refill)
    : session_(session.handle()),
      options_(session.make_run_options()),
      sets_(&sets),
      timed_sets_(sets.size()),
      refill_(refill) {
  if (sets.empty()) throw std::invalid_argument("there must be at least one set of inputs");
  for (const ort::Port& port : session.outputs()) {
    fresh_outputs_.push_back(output_names_.size());
    output_names_.push_back(port.name.c_str());
  }
  for (const InputSet& set : sets) {
    std::vector<Feed>& feeds = feeds_.emplace_back();
    for (const FeedRecipe& recipe : set) feeds.emplace_back(recipe);
  }
}

void Caller::prepare() {
  current_ = next_set_;
  if (++next_set_ == timed_sets_) next_set_ = 0;
  if (refill_) {
    ++round_;
    for (Feed& feed : feeds_[current_]) feed.refill(round_);
    take_inputs(current_);
  }
  take_states();
  get_ready();
}

void Caller::keep_spare(std::size_t sets) {
  if (sets >= feeds_.size()) throw std::invalid_argument("every set of inputs is a spare one");
  timed_sets_ = feeds_.size() - sets;
}

void Caller::take_states() {
  for (const State& state : states_) {
    if (state.value) take_state(state);
  }
}

void Caller::feed_back(const ort::Session& session, const ort::Pairs& outputs_and_inputs) {
  for (const auto& [output, input] : outputs_and_inputs) {
    State& state = states_.emplace_back();
    state.output = ort::place_of(session.outputs(), output);
    state.input = input;
    for (const InputSet& set : *sets_) state.places.push_back(ort::place_of(set, input));
  }
}

void Caller::select(std::size_t set) {
  if (set >= feeds_.size()) throw std::invalid_argument("there is no such set of inputs");
  current_ = set;
  release_outputs(set);
  take_states();
  get_ready();
}

ort::Status Caller::timed_run(std::int64_t& ns) {
  const std::int64_t start = platform::now_ns();
  const ort::Status status = run();
  ns = platform::now_ns() - start;
  return status;
}

Probe Caller::probe(std::size_t set) {
  select(set);
  return probe_current();
}

void Caller::reuse_outputs(const std::vector<std::string>& names, bool shared) {
  for (std::size_t set = 0; set < feeds_.size(); ++set) release_outputs(set);
  shares_outputs_ = shared;
  fresh_outputs_.clear();
  for (std::size_t i = 0; i < output_names_.size(); ++i) {
    if (std::find(names.begin(), names.end(), output_names_[i]) == names.end()) {
      fresh_outputs_.push_back(i);
    }
  }
}

}  // namespace ortbench
