#include "loop/caller.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace ortbench {
namespace {

void release(OrtValue*& value) {
  if (value != nullptr) ort::api().ReleaseValue(std::exchange(value, nullptr));
}

}  // namespace

Caller::Caller(const ort::Session& session, const std::vector<InputSet>& sets, bool refill)
    : run_(ort::api().Run),
      session_(session.handle()),
      options_(ort::create<OrtRunOptions>(ort::api().CreateRunOptions)),
      refill_(refill) {
  if (sets.empty()) throw std::invalid_argument("there must be at least one set of inputs");
  for (const ort::Port& port : session.outputs()) output_names_.push_back(port.name.c_str());
  for (const InputSet& set : sets) {
    Buffers& buffers = sets_.emplace_back();
    for (const FeedRecipe& recipe : set) {
      buffers.names.push_back(recipe.name.c_str());
      buffers.inputs.push_back(buffers.feeds.emplace_back(recipe).value());
    }
    // ONNX Runtime may look at the arrays even when the model has no inputs.
    buffers.names.reserve(1);
    buffers.inputs.reserve(1);
    buffers.outputs.resize(output_names_.size());
  }
  current_ = sets_.data();
  reuse_outputs({});
}

Caller::~Caller() { release_all_outputs(); }

void Caller::prepare() {
  current_ = &sets_[next_set_];
  if (++next_set_ == sets_.size()) next_set_ = 0;
  if (!refill_) return;
  ++round_;
  for (std::size_t i = 0; i < current_->feeds.size(); ++i) {
    current_->feeds[i].refill(round_);
    current_->inputs[i] = current_->feeds[i].value();
  }
}

void Caller::finish(ort::Status status) {
  for (const std::size_t index : fresh_outputs_) release(current_->outputs[index]);
  ort::check(status);
}

Caller::Probe Caller::probe(std::size_t set) {
  if (set >= sets_.size()) throw std::invalid_argument("there is no such set of inputs");
  current_ = &sets_[set];
  for (OrtValue*& output : current_->outputs) release(output);
  Probe result;
  const std::int64_t start = platform::now_ns();
  const ort::Status status = run();
  result.ns = platform::now_ns() - start;
  result.outputs.reserve(current_->outputs.size());
  for (OrtValue*& output : current_->outputs) {
    result.outputs.emplace_back(std::exchange(output, nullptr));
  }
  ort::check(status);
  return result;
}

void Caller::reuse_outputs(const std::vector<std::string>& names) {
  release_all_outputs();
  fresh_outputs_.clear();
  for (std::size_t i = 0; i < output_names_.size(); ++i) {
    if (std::find(names.begin(), names.end(), output_names_[i]) == names.end()) {
      fresh_outputs_.push_back(i);
    }
  }
}

void Caller::release_all_outputs() {
  for (Buffers& buffers : sets_) {
    for (OrtValue*& output : buffers.outputs) release(output);
  }
}

}  // namespace ortbench
