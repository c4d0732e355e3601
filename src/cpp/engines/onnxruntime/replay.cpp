#include "engines/onnxruntime/replay.hpp"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <utility>

namespace ortbench {
namespace {

constexpr std::chrono::milliseconds kWaitForPoolsToSleep{200};

}  // namespace

Replay::Replay(const ReplayRecipe& recipe, bool refill,
               const std::vector<std::unique_ptr<ort::DeviceMemory>>& memories,
               nvidia::Stream* stream)
    : recipe_(&recipe), refill_(refill), graphs_(recipe.sessions), parts_ns_(recipe.sessions + 1) {
  const auto is_call = [&](std::int64_t position) {
    return position >= 0 && static_cast<std::size_t>(position) < recipe.calls.size();
  };
  if (recipe.order.empty() || recipe.pauses_ns.size() != recipe.order.size() ||
      !std::all_of(recipe.order.begin(), recipe.order.end(), is_call)) {
    throw std::invalid_argument("a replay needs an order of its calls, with a pause for each");
  }
  for (const InputSet& adapter : recipe.adapters) {
    std::vector<Feed>& feeds = adapters_.emplace_back();
    for (const FeedRecipe& feed : adapter) feeds.emplace_back(feed);
  }
  for (const RecordedCall& recorded : recipe.calls) calls_.emplace_back().recipe = &recorded;
  for (const std::int64_t number : recipe.captured) {
    const auto session = static_cast<std::size_t>(number);
    capture(session, *memories.at(session), stream);
  }
  for (Call& call : calls_) {
    if (call.captured == nullptr) set_up(call);
  }
  for (std::size_t i = 0; i < recipe.sessions; ++i) {
    part_names_.push_back("session_" + std::to_string(i));
  }
  untimed_part_ = part_names_.size();
  part_names_.emplace_back("between_calls");
}

void Replay::set_up(Call& call) {
  const RecordedCall& recorded = *call.recipe;
  call.options = recorded.session->make_run_options(recorded.run_config);
  // ONNX Runtime may look at the arrays even when the model has no inputs.
  call.input_names.reserve(1);
  call.inputs.reserve(1);
  for (const FeedRecipe& feed : recorded.feeds) {
    call.inputs.push_back(call.feeds.emplace_back(feed).value());
    call.input_names.push_back(feed.name.c_str());
  }
  // ONNX Runtime itself adds an active adapter's parameters to the inputs.
  for (const std::int64_t adapter : recorded.adapters) {
    for (const Feed& feed : adapters_.at(static_cast<std::size_t>(adapter))) {
      call.inputs.push_back(feed.value());
      call.input_names.push_back(feed.name().c_str());
    }
  }
  for (const std::string& name : recorded.outputs) call.output_names.push_back(name.c_str());
  call.outputs.resize(call.output_names.size());
}

void Replay::capture(std::size_t session, const ort::DeviceMemory& memory, nvidia::Stream* stream) {
  Graph& graph = graphs_.at(session);
  std::vector<Call*> session_calls;
  for (Call& call : calls_) {
    if (call.recipe->session_number != session) continue;
    call.set = graph.sets.size();
    InputSet& set = graph.sets.emplace_back(call.recipe->feeds);
    for (const std::int64_t position : call.recipe->adapters) {
      const InputSet& adapter = recipe_->adapters.at(static_cast<std::size_t>(position));
      set.insert(set.end(), adapter.begin(), adapter.end());
    }
    session_calls.push_back(&call);
  }
  FixedManner manner;
  manner.captures = true;
  manner.stream = stream;
  graph.caller = std::make_unique<FixedCaller>(*session_calls.at(0)->recipe->session, memory,
                                               graph.sets, false, manner);
  for (Call* call : session_calls) call->captured = graph.caller.get();
}

void Replay::prepare() {
  std::fill(parts_ns_.begin(), parts_ns_.end(), 0);
  const std::size_t needed = calls_ns_.size() + recipe_->order.size();
  if (calls_ns_.capacity() < needed) calls_ns_.reserve(2 * needed);
  if (!refill_) return;
  for (Call& call : calls_) {
    for (std::size_t i = 0; i < call.feeds.size(); ++i) {
      call.feeds[i].refill(0);
      call.inputs[i] = call.feeds[i].value();
    }
  }
}

RunStatus Replay::run() {
  const std::int64_t start = platform::now_ns();
  for (std::size_t position = 0; position < recipe_->order.size(); ++position) take_turn(position);
  const std::int64_t in_sessions_ns =
      std::accumulate(parts_ns_.begin(), parts_ns_.end(), std::int64_t{0});
  parts_ns_.back() = platform::now_ns() - start - in_sessions_ns;
  return nullptr;
}

// Busy-waits for the recorded pause, and then makes the call. In the application, other work kept
// this thread busy during the pause, and idle thread pools had time to go to sleep.
void Replay::take_turn(std::size_t position) {
  const std::int64_t resume_at = platform::now_ns() + recipe_->pauses_ns[position];
  latest_outputs_.clear();
  while (platform::now_ns() < resume_at) {
  }
  Call& call = calls_[static_cast<std::size_t>(recipe_->order[position])];
  calls_ns_.push_back(make(call, latest_outputs_));
  parts_ns_[call.recipe->session_number] += calls_ns_.back();
}

std::vector<std::int64_t> Replay::step_times(std::size_t latest_runs) const {
  const std::size_t wanted = latest_runs * recipe_->order.size();
  const auto count = static_cast<std::ptrdiff_t>(std::min(wanted, calls_ns_.size()));
  return {calls_ns_.end() - count, calls_ns_.end()};
}

std::int64_t Replay::make(Call& call, std::vector<ort::Handle<OrtValue>>& outputs) {
  // An application that captures a graph copies its inputs to the device before the call.
  if (call.captured != nullptr) call.captured->select(call.set);
  const std::int64_t start = platform::now_ns();
  if (call.captured != nullptr) {
    const ort::Status status = call.captured->run();
    const std::int64_t ns = platform::now_ns() - start;
    call.captured->finish(status);
    return ns;
  }
  const ort::Status status =
      ort::api().Run(call.recipe->session->handle(), call.options.get(), call.input_names.data(),
                     call.inputs.data(), call.inputs.size(), call.output_names.data(),
                     call.outputs.size(), call.outputs.data());
  const std::int64_t ns = platform::now_ns() - start;
  for (OrtValue*& output : call.outputs) outputs.emplace_back(std::exchange(output, nullptr));
  ort::check(status);
  return ns;
}

Probe Replay::probe_call(Call& call) {
  Probe result;
  if (call.captured == nullptr) {
    result.ns = make(call, result.outputs);
    return result;
  }
  Probe whole = call.captured->probe(call.set);
  result.ns = whole.ns;
  for (const std::string& name : call.recipe->outputs) {
    const std::size_t position = ort::place_of(call.recipe->session->outputs(), name);
    result.outputs.push_back(std::move(whole.outputs[position]));
  }
  return result;
}

Probe Replay::run_probe(std::size_t set) {
  if (set >= kFirstCall) return probe_call(calls_.at(set - kFirstCall));
  Probe result;
  prepare();
  if (set == kWholePass) {
    finish(run());
  } else {
    for (std::size_t session = 0; session < recipe_->sessions; ++session) {
      std::this_thread::sleep_for(kWaitForPoolsToSleep);
      for (std::size_t position = 0; position < recipe_->order.size(); ++position) {
        const Call& call = calls_[static_cast<std::size_t>(recipe_->order[position])];
        if (call.recipe->session_number == session) take_turn(position);
      }
    }
  }
  result.ns = std::accumulate(parts_ns_.begin(), parts_ns_.end() - 1, std::int64_t{0});
  return result;
}

}  // namespace ortbench
