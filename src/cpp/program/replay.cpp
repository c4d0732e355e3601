#include "program/replay.hpp"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <utility>

namespace ortbench {
namespace {

constexpr std::chrono::milliseconds kUntilPoolsSleep{200};

}  // namespace

Replay::Replay(const ReplayRecipe& recipe, bool refill)
    : recipe_(&recipe), refill_(refill), parts_ns_(recipe.sessions + 1) {
  const auto is_call = [&](std::int64_t place) {
    return place >= 0 && static_cast<std::size_t>(place) < recipe.calls.size();
  };
  if (recipe.order.empty() || recipe.pauses_ns.size() != recipe.order.size() ||
      !std::all_of(recipe.order.begin(), recipe.order.end(), is_call)) {
    throw std::invalid_argument("a replay needs an order of its calls, with a pause for each");
  }
  for (const RecordedCall& recorded : recipe.calls) {
    Call& call = calls_.emplace_back();
    call.recipe = &recorded;
    call.options = recorded.session->make_run_options();
    // ONNX Runtime may look at the arrays even when the model has no inputs.
    call.input_names.reserve(1);
    call.inputs.reserve(1);
    for (const FeedRecipe& feed : recorded.feeds) {
      call.inputs.push_back(call.feeds.emplace_back(feed).value());
      call.input_names.push_back(feed.name.c_str());
    }
    for (const std::string& name : recorded.outputs) call.output_names.push_back(name.c_str());
    call.outputs.resize(call.output_names.size());
  }
  for (std::size_t i = 0; i < recipe.sessions; ++i) {
    part_names_.push_back("session_" + std::to_string(i));
  }
  untimed_part_ = part_names_.size();
  part_names_.emplace_back("between_calls");
}

void Replay::prepare() {
  std::fill(parts_ns_.begin(), parts_ns_.end(), 0);
  if (!refill_) return;
  for (Call& call : calls_) {
    for (std::size_t i = 0; i < call.feeds.size(); ++i) {
      call.feeds[i].refill(0);
      call.inputs[i] = call.feeds[i].value();
    }
  }
}

ort::Status Replay::run() {
  const std::int64_t start = platform::now_ns();
  for (std::size_t place = 0; place < recipe_->order.size(); ++place) take_turn(place);
  const std::int64_t inside = std::accumulate(parts_ns_.begin(), parts_ns_.end(), std::int64_t{0});
  parts_ns_.back() = platform::now_ns() - start - inside;
  return nullptr;
}

// The application's own work kept this thread busy, and gave idle pools time to fall asleep.
void Replay::take_turn(std::size_t place) {
  const std::int64_t resume_at = platform::now_ns() + recipe_->pauses_ns[place];
  latest_outputs_.clear();
  while (platform::now_ns() < resume_at) {
  }
  Call& call = calls_[static_cast<std::size_t>(recipe_->order[place])];
  parts_ns_[call.recipe->session_number] += make(call, latest_outputs_);
}

std::int64_t Replay::make(Call& call, std::vector<ort::Handle<OrtValue>>& outputs) {
  const std::int64_t start = platform::now_ns();
  const ort::Status status =
      ort::api().Run(call.recipe->session->handle(), call.options.get(), call.input_names.data(),
                     call.inputs.data(), call.inputs.size(), call.output_names.data(),
                     call.outputs.size(), call.outputs.data());
  const std::int64_t ns = platform::now_ns() - start;
  for (OrtValue*& output : call.outputs) outputs.emplace_back(std::exchange(output, nullptr));
  ort::check(status);
  return ns;
}

Probe Replay::probe(std::size_t set) {
  Probe result;
  if (set >= kFirstCall) {
    result.ns = make(calls_.at(set - kFirstCall), result.outputs);
    return result;
  }
  prepare();
  if (set == kWholePass) {
    ort::check(run());
  } else {
    for (std::size_t session = 0; session < recipe_->sessions; ++session) {
      std::this_thread::sleep_for(kUntilPoolsSleep);
      for (std::size_t place = 0; place < recipe_->order.size(); ++place) {
        const Call& call = calls_[static_cast<std::size_t>(recipe_->order[place])];
        if (call.recipe->session_number == session) take_turn(place);
      }
    }
  }
  result.ns = std::accumulate(parts_ns_.begin(), parts_ns_.end() - 1, std::int64_t{0});
  return result;
}

}  // namespace ortbench
