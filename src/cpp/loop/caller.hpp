// One caller of a session, with buffers of its own.
#pragma once

#include <vector>

#include "ort/session.hpp"
#include "tensor/feed.hpp"

namespace ortbench {

using InputSet = std::vector<FeedRecipe>;

// A run has three steps, so that a loop can time the middle one alone.
class Caller {
 public:
  // The session and the sets must outlive the caller.
  Caller(const ort::Session& session, const std::vector<InputSet>& sets, bool refill);
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  Caller(Caller&&) = delete;
  Caller& operator=(Caller&&) = delete;
  ~Caller();

  void continue_from(std::size_t set) { next_set_ = set % sets_.size(); }

  // Moves on to the next set, and refills it if asked to.
  void prepare();

  [[nodiscard]] ort::Status run() {
    return run_(session_, options_.get(), current_->names.data(), current_->inputs.data(),
                current_->inputs.size(), output_names_.data(), output_names_.size(),
                current_->outputs.data());
  }

  // Releases the outputs that are not reused, and throws if the run failed.
  void finish(ort::Status status);

  struct Probe {
    std::int64_t ns = 0;
    std::vector<ort::Handle<OrtValue>> outputs;
  };
  // One run of one set, into fresh outputs.
  Probe probe(std::size_t set);

  // From now on, these outputs stay allocated from one run to the next.
  void reuse_outputs(const std::vector<std::string>& names);

 private:
  struct Buffers {
    std::vector<Feed> feeds;
    std::vector<const char*> names;
    std::vector<const OrtValue*> inputs;
    std::vector<OrtValue*> outputs;
  };

  void release_all_outputs();

  decltype(ort::Api::Run) run_;
  OrtSession* session_;
  ort::Handle<OrtRunOptions> options_;
  std::vector<const char*> output_names_;
  std::vector<std::size_t> fresh_outputs_;
  std::vector<Buffers> sets_;
  Buffers* current_ = nullptr;
  std::size_t next_set_ = 0;
  bool refill_;
  std::uint64_t round_ = 0;
};

}  // namespace ortbench
