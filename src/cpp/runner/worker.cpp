#include "runner/worker.hpp"

#include <algorithm>
#include <new>
#include <stdexcept>

#include "measure/load.hpp"
#include "measure/reference.hpp"
#include "measure/timed_loop.hpp"
#include "platform/failure.hpp"
#include "runner/codec.hpp"
#include "runner/layout.hpp"

namespace ortbench {
namespace {

constexpr std::int64_t kMostRuns = 1U << 22U;
constexpr std::int64_t kMostStreams = 1024;
constexpr double kLeastRate = 1e-3;
constexpr std::int64_t kLongestBlockNs = INT64_MAX / 4;

std::string refusal(const char* code, const char* message) {
  return Writer().bytes("error", message).bytes("code", code).buffer();
}

Writer describe_driver() {
  const std::vector<std::int64_t> capabilities = nvidia::compute_capabilities();
  Writer reply;
  reply.integer("version", nvidia::driver_version());
  reply.integers("capabilities", capabilities.data(), capabilities.size());
  return reply;
}

}  // namespace

std::string Worker::handle(std::string_view request) {
  try {
    const Reader fields(request);
    if (fields.has("layout")) layout_ = static_cast<std::uint64_t>(fields.integer("layout"));
    if (!layout_) return dispatch(fields).buffer();
    Writer reply;
    on_placed_stack(*layout_, [&] { reply = dispatch(fields); });
    return reply.buffer();
  } catch (const std::bad_alloc&) {
    return refusal("memory", "the worker ran out of memory");
  } catch (const Failure& failure) {
    return refusal(failure.code(), failure.what());
  } catch (const std::exception& error) {
    return refusal("request", error.what());
  }
}

Program& Worker::program() {
  if (streams_.empty()) throw std::logic_error("no inputs are bound");
  return *streams_.front();
}

const ort::Session& Worker::session() const {
  if (sessions_.empty()) throw std::logic_error("no model is open");
  return *sessions_.back();
}

Writer Worker::dispatch(const Reader& request) {
  const std::string operation = request.text("op");
  if (operation == "preload") return preload(request);
  if (operation == "providers") return providers(request);
  if (operation == "compile") return compile(request);
  if (operation == "open") return open(request);
  if (operation == "bind") return bind(request);
  if (operation == "probe") return probe(request);
  if (operation == "reuse") return reuse(request);
  if (operation == "block") return block(request);
  if (operation == "watch_gpu") return watch_gpu(request);
  if (operation == "cuda_driver") return describe_driver();
  if (operation == "log") return Writer().bytes("text", ort::kept_log());
  if (operation == "end_profile") return Writer().bytes("path", session().end_profile());
  if (operation == "memory") return Writer().integer("peak_bytes", platform::peak_memory_bytes());
  throw std::invalid_argument("malformed request: there is no operation '" + operation + "'");
}

// Most of a worker's start, and none of it timed, so several workers may do it at once.
Writer Worker::preload(const Reader& request) {
  const std::string version = ort::load_runtime(request.text("library"));
  if (!environment_)
    environment_ = std::make_unique<ort::Environment>(request.has_flag("keep_log"));
  if (request.has("cuda_stream") && !cuda_stream_) {
    cuda_stream_.emplace(static_cast<int>(request.integer("cuda_stream", 0, INT16_MAX)));
  }
  environment_->set_verbose(request.has_flag("verbose"));
  for (const auto& [name, library] : read_pairs(request, "plugin")) {
    environment_->register_plugin(name, library);
  }
  return Writer().bytes("version", version);
}

Writer Worker::providers(const Reader& request) {
  Writer reply = preload(request);
  for (const std::string& name : ort::built_in_providers()) reply.bytes("built_in", name);
  for (const ort::Device& device : environment_->devices()) {
    reply.message("device", describe_device(device));
  }
  return reply;
}

Writer Worker::compile(const Reader& request) {
  Writer reply = preload(request);
  const std::int64_t start = platform::now_ns();
  ort::compile_model(*environment_, read_settings(request), request.text("model"),
                     request.text("output"), request.flag("embed"));
  return reply.integer("ns", platform::now_ns() - start);
}

Writer Worker::open(const Reader& request) {
  ort::SessionSettings settings = read_settings(request);
  const std::string model = request.text("model");
  const std::vector<std::int64_t> cores = request.integers("cores");
  streams_.clear();
  memories_.clear();
  // A program of several models opens them one after another.
  if (!request.has_flag("further")) sessions_.clear();
  if (!cores.empty()) platform::pin_to_cores(cores);
  if (settings.shares_pool && sessions_.empty()) {
    ort::load_runtime(request.text("library"));
    environment_.reset();  // a process has one environment, which gets its pool when it is made
    environment_ = std::make_unique<ort::Environment>(settings);
  }
  Writer reply = preload(request);
  for (ort::ProviderSettings& provider : settings.providers) {
    if (cuda_stream_ && ort::uses_cuda_memory(provider)) provider.stream = cuda_stream_->handle();
  }
  has_captured_ = false;
  sessions_.push_back(std::make_unique<ort::Session>(*environment_, model, settings));
  const ort::Session& opened = session();
  reply.integer("load_ns", opened.load_ns());
  reply.integer("pool_threads", opened.pool_threads() + environment_->pool_threads());
  reply.integer("setup_ns", opened.setup_ns()).integer("clock_ns", clock_cost_ns());
  for (const ort::Port& port : opened.inputs()) reply.message("input", describe_port(port));
  for (const ort::Port& port : opened.outputs()) reply.message("output", describe_port(port));
  return reply;
}

Writer Worker::bind(const Reader& request) {
  if (sessions_.empty()) throw std::logic_error("no model is open");
  const std::int64_t streams = request.integer("streams", 1, kMostStreams);
  const bool refill = request.flag("refill");
  const std::optional<FixedManner> fixed = fixed_manner(request);
  streams_.clear();
  memories_.clear();
  if ((request.has_flag("resident") || fixed) && !request.has("replay")) {
    for (const auto& each : sessions_) {
      memories_.push_back(std::make_unique<ort::DeviceMemory>(*environment_, *each, streams > 1));
    }
  }
  nvidia::Stream* stream = cuda_stream_ ? &*cuda_stream_ : nullptr;
  std::vector<std::unique_ptr<Program>> programs(static_cast<std::size_t>(streams));
  if (request.has("generation")) {
    generation_ = read_generation(Reader(request.bytes("generation")), sessions_);
    for (auto& each : programs) each = std::make_unique<Generation>(generation_, memories_, stream);
  } else if (request.has("replay")) {
    replay_ = read_replay(Reader(request.bytes("replay")), sessions_);
    memories_.resize(sessions_.size());
    for (const std::int64_t number : replay_.captured) {
      const auto place = static_cast<std::size_t>(number);
      memories_.at(place) =
          std::make_unique<ort::DeviceMemory>(*environment_, *sessions_[place], false);
    }
    for (auto& each : programs) each = std::make_unique<Replay>(replay_, refill, memories_, stream);
  } else {
    steps_ = read_steps(request, sessions_);
    const ort::DeviceMemory* memory = memories_.empty() ? nullptr : memories_.back().get();
    for (auto& each : programs) each = std::make_unique<Steps>(steps_, memory, refill, fixed);
  }
  streams_ = std::move(programs);
  return {};
}

std::optional<FixedManner> Worker::fixed_manner(const Reader& request) {
  // A replay would write to the buffers that binding again frees.
  if (has_captured_) throw std::logic_error("a session with a captured graph keeps its inputs");
  if (!request.has("fixed")) return std::nullopt;
  const Reader fields(request.bytes("fixed"));
  has_captured_ = fields.flag("graph");
  return FixedManner{!request.has_flag("resident"), fields.flag("pinned"), has_captured_,
                     fields.flag("flush_l2"), cuda_stream_ ? &*cuda_stream_ : nullptr};
}

Writer Worker::watch_gpu(const Reader& request) {
  const std::int64_t ns = request.integer("ns", 0, kLongestBlockNs);
  Program& first = program();
  const auto work = [&] {
    const std::int64_t end = platform::now_ns() + ns;
    std::size_t set = 0;
    do {
      run_lead_in(first, {1, 0, 1, set++});
    } while (platform::now_ns() < end);
  };
  return describe_gpu(
      nvidia::watch(static_cast<int>(request.integer("device", 0, INT16_MAX)), work));
}

Writer Worker::probe(const Reader& request) {
  const bool with_contents = request.flag("contents");
  const auto set = static_cast<std::size_t>(request.integer("set", 0, INT32_MAX));
  const Probe result = program().probe(set);
  Writer reply;
  reply.integer("ns", result.ns);
  for (const auto& output : result.outputs) {
    reply.message("output", describe_value(output.get(), with_contents));
  }
  for (const auto& [name, value] : result.facts) {
    reply.message("fact", Writer().bytes("key", name).integer("value", value));
  }
  return reply;
}

Writer Worker::reuse(const Reader& request) {
  program();
  const std::vector<std::string> names = request.texts("name");
  for (const auto& each : streams_) each->reuse_outputs(names, request.has_flag("shared"));
  return {};
}

Writer Worker::block(const Reader& request) {
  const BlockLimits limits{static_cast<std::size_t>(request.integer("runs", 1, kMostRuns)),
                           request.integer("ns", 0, kLongestBlockNs),
                           static_cast<std::size_t>(request.integer("lead_in", 0, kMostRuns)),
                           static_cast<std::size_t>(request.integer("set", 0, INT32_MAX))};
  const double rate = request.real("rate");
  if (rate != 0 && !(rate >= kLeastRate))
    throw std::invalid_argument("malformed request: the rate is out of range");
  Program& first = program();
  // Resizing touches the pages, so the loop takes no page fault of ours.
  if (samples_.size() < limits.runs) samples_.resize(limits.runs);
  Samples samples{samples_.data(), {}};
  parts_.resize(first.part_names().size());
  for (auto& part : parts_) {
    part.resize(samples_.size());
    samples.parts.push_back(part.data());
  }
  Writer reply;
  Block result;
  if (streams_.size() == 1 && rate == 0) {
    result = run_block(first, limits, samples);
    if (const std::optional<std::size_t> untimed = first.untimed_part()) {
      for (std::size_t i = 0; i < result.runs; ++i) {
        samples_[i] -= parts_[*untimed][i];
        result.cpu_ns = std::max<std::int64_t>(result.cpu_ns - parts_[*untimed][i], 0);
      }
    }
  } else {
    const auto seed = static_cast<std::uint64_t>(request.integer("seed"));
    std::vector<Program*> callers;
    callers.reserve(streams_.size());
    for (const auto& each : streams_) callers.push_back(each.get());
    auto arrivals = rate > 0 ? poisson_arrivals(rate, limits, seed) : std::vector<std::int64_t>();
    const LoadBlock load = Load<Program>(limits, std::move(arrivals), samples).run(callers);
    reply.integer("service_ns", load.service_ns).real("runs_per_s", load.runs_per_s);
    reply.integer("unserved", static_cast<std::int64_t>(load.unserved));
    result = {load.runs, load.elapsed_ns, load.cpu_ns};
  }
  if (request.has_flag("reference")) reply.integer("reference_ns", time_reference());
  reply.integers("samples", samples_.data(), result.runs);
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    Writer part;
    part.bytes("name", first.part_names()[i]).integers("samples", parts_[i].data(), result.runs);
    reply.message("part", part);
  }
  if (const std::vector<std::int64_t> steps = first.step_times(result.runs); !steps.empty()) {
    reply.message(
        "part",
        Writer().bytes("name", first.step_name()).integers("samples", steps.data(), steps.size()));
  }
  reply.integer("elapsed_ns", result.elapsed_ns).integer("cpu_ns", result.cpu_ns);
  return reply;
}

}  // namespace ortbench
