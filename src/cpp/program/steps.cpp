#include "program/steps.hpp"

#include <algorithm>
#include <stdexcept>

#include "program/device_caller.hpp"

namespace ortbench {

Steps::Steps(const std::vector<StepRecipe>& recipes, const ort::DeviceMemory* memory, bool refill,
             const std::optional<FixedManner>& fixed) {
  if (recipes.empty()) throw std::invalid_argument("a program needs at least one step");
  const StepRecipe& first = recipes.front();
  const bool is_one_call =
      recipes.size() == 1 && first.repeat == 1 && first.phase.empty() && first.links.empty();
  if (memory != nullptr) {
    if (!is_one_call) throw std::invalid_argument("only a single call can have resident tensors");
    const ort::Session& session = *first.session;
    if (fixed) {
      callers_.push_back(
          std::make_unique<FixedCaller>(session, *memory, first.sets, refill, *fixed));
    } else {
      callers_.push_back(std::make_unique<DeviceCaller>(session, *memory, first.sets, refill));
    }
    part_names_ = callers_.front()->part_names();
  } else {
    for (const StepRecipe& recipe : recipes) {
      if (recipe.sets.size() != first.sets.size()) {
        throw std::invalid_argument("every step needs the same number of sets");
      }
      add_step(recipe, refill);
    }
    for (std::size_t index = 0; index < recipes.size(); ++index) connect(recipes, index);
  }
  if (is_one_call) {
    only_call_ = callers_.front().get();
    only_call_->keep_spare(first.spare_sets);
    only_call_->feed_back(*first.session, first.feedback);
  } else if (!first.feedback.empty()) {
    throw std::invalid_argument("only a single call can have feedback");
  }
  phase_ns_.resize(part_names_.size());
}

void Steps::add_step(const StepRecipe& recipe, bool refill) {
  auto caller = std::make_unique<HostCaller>(*recipe.session, recipe.sets, refill);
  Step& step = steps_.emplace_back();
  step.caller = caller.get();
  step.repeat = recipe.repeat;
  step.carried.resize(recipe.session->outputs().size());
  callers_.push_back(std::move(caller));
  if (recipe.phase.empty()) return;
  const auto known = std::find(part_names_.begin(), part_names_.end(), recipe.phase);
  step.phase = static_cast<std::size_t>(known - part_names_.begin());
  if (known == part_names_.end()) part_names_.push_back(recipe.phase);
}

void Steps::connect(const std::vector<StepRecipe>& recipes, std::size_t index) {
  for (const Link& link : recipes[index].links) {
    if (link.step > index) throw std::invalid_argument("a link comes from a later step");
    Wire wire{link.step, ort::place_of(recipes[link.step].session->outputs(), link.output), {}};
    for (const InputSet& set : recipes[index].sets) {
      wire.inputs.push_back(ort::place_of(set, link.input));
    }
    std::vector<std::size_t>& linked = steps_[link.step].linked_outputs;
    if (std::find(linked.begin(), linked.end(), wire.output) == linked.end()) {
      linked.push_back(wire.output);
    }
    steps_[index].wires.push_back(std::move(wire));
  }
}

void Steps::continue_from(std::size_t set) {
  for (const auto& caller : callers_) caller->continue_from(set);
}

void Steps::prepare() {
  for (const auto& caller : callers_) caller->prepare();
  if (only_call_ == nullptr) reset_state();
}

void Steps::reset_state() {
  std::fill(phase_ns_.begin(), phase_ns_.end(), 0);
  for (Step& step : steps_) {
    step.caller->restore_inputs();
    for (auto& value : step.carried) value.reset();
  }
}

ort::Status Steps::run_steps() {
  for (Step& step : steps_) {
    const std::int64_t start = step.phase == kNoPhase ? 0 : platform::now_ns();
    for (std::size_t repetition = 0; repetition < step.repeat; ++repetition) {
      if (repetition > 0) step.caller->finish(nullptr);
      if (const ort::Status status = call(step)) return status;
    }
    if (step.phase != kNoPhase) phase_ns_[step.phase] += platform::now_ns() - start;
  }
  return nullptr;
}

ort::Status Steps::call(Step& step) {
  for (const Wire& wire : step.wires) {
    if (const OrtValue* value = steps_[wire.step].carried[wire.output].get()) {
      step.caller->replace_input(wire.inputs[step.caller->current_set()], value);
    }
  }
  if (const ort::Status status = step.caller->run()) return status;
  for (const std::size_t output : step.linked_outputs) {
    step.carried[output] = step.caller->take_output(output);
  }
  return nullptr;
}

void Steps::finish(ort::Status status) {
  for (std::size_t i = 1; i < callers_.size(); ++i) callers_[i]->finish(nullptr);
  callers_.front()->finish(status);
}

Probe Steps::probe(std::size_t set) {
  if (only_call_ != nullptr) return only_call_->probe(set);
  for (const auto& caller : callers_) caller->select(set);
  reset_state();
  Probe result;
  const std::int64_t start = platform::now_ns();
  const ort::Status status = run_steps();
  result.ns = platform::now_ns() - start;
  Step& last = steps_.back();
  for (std::size_t output = 0; output < last.carried.size(); ++output) {
    auto& carried = last.carried[output];
    result.outputs.push_back(carried ? std::move(carried) : last.caller->take_output(output));
  }
  finish(status);
  return result;
}

void Steps::reuse_outputs(const std::vector<std::string>& names, bool shared) {
  callers_.back()->reuse_outputs(names, shared);
}

}  // namespace ortbench
